const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Pacer {
  /** Resolves after that long, or at once on `wake` or a stop. */
  rest(milliseconds: number): Promise<void>;
  /** Ends the rest that is under way, or else the next one. */
  wake(): void;
}

export function createPacer(stopping: AbortSignal): Pacer {
  let endRest: (() => void) | undefined;
  let isDue = false;

  function wake(): void {
    isDue = true;
    endRest?.();
  }
  stopping.addEventListener("abort", wake);

  return {
    wake,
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
