// The package's index loads all of its twenty modules; this is the one that we use.
declare module "systeminformation/lib/osinfo.js" {
  const module: Pick<typeof import("systeminformation"), "osInfo">;
  export default module;
}
