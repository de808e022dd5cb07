import yargs from "yargs";
import { EXIT } from "../cli/exit-code.ts";
import { writeStandardOutput } from "../cli/write.ts";

/** The script is for zsh when that is the user's shell, else for bash. It asks portscope itself for the words. */
export async function run(): Promise<number> {
  const script = await new Promise<string>((resolve) => {
    const program = yargs().scriptName("portscope").completion();
    program.parse(["completion"], {}, (_error, _argv, output) => resolve(output));
  });
  // bash falls back to file names by itself, and zsh must be told to.
  await writeStandardOutput(`${script.replace(/^ *_describe .*$/m, "$& || _files")}\n`);
  return EXIT.clean;
}
