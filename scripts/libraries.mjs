/** How esbuild treats libraries, in every bundle. */
export const LIBRARY_OPTIONS = {
  external: ["koffi"],
  // node-fetch loads this polyfill and never uses it. On Node 24 that puts a deprecation warning in the log.
  alias: { "whatwg-url": "node:url" },
};
