const LONGEST_TIMER_MS = 2 ** 31 - 1;

export type Pacer = ReturnType<typeof createPacer>;

export function createPacer(stopping: AbortSignal) {
  let endRest: (() => void) | undefined;
  let isDue = false;

  /** Ends the rest that is under way, or else the next one. */
  function wake(): void {
    isDue = true;
    endRest?.();
  }
  stopping.addEventListener("abort", wake);

  return {
    wake,
    /** Resolves after that long, or at once on `wake` or a stop. */
    async rest(milliseconds: number): Promise<void> {
      if (!isDue && !stopping.aborted) {
        await new Promise<void>((resolve) => {
          const timer = setTimeout(resolve, Math.min(milliseconds, LONGEST_TIMER_MS));
          endRest = () => {
            clearTimeout(timer);
            resolve();
          };
        });
      }
      endRest = undefined;
      isDue = false;
    },
  };
}
