// Becomes dist/once/main.js: runs program.js, from its bytecode if this very Node made that.
const { existsSync, readFileSync, statSync } = require("node:fs");
const { Script } = require("node:vm");

const filename = `${__dirname}/program.js`;

// V8 checks its own version and flags, but not the processor, nor who compiled Node.
exports.cacheName = `program-${process.version}-${process.arch}-${statSync(process.execPath).size}.cache`;

exports.start = () => {
  const cache = `${__dirname}/${exports.cacheName}`;
  const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
  new Script(readFileSync(filename, "utf8"), { filename, cachedData }).runInThisContext()(require, __dirname);
};
