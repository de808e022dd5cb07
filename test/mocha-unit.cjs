// What `npm test` runs: every test that needs no root and opens no socket.
module.exports = {
  ...require("../.mocharc.json"),
  spec: "test/**/*.test.ts",
  ignore: ["test/lab/**", "test/vm/**", "test/package/**"],
  parallel: true,
  // Mocha would leave one core idle. Each job loads the whole source, so many more would gain little.
  jobs: Math.min(require("node:os").availableParallelism(), 4),
};
