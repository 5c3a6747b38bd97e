import { useMutation } from "@tanstack/react-query";
import { type MouseEvent, useRef } from "react";

/** The second click of a double click may come after the answer to the first, or land on a button that is new. */
export const isRepeated = (click: MouseEvent) => click.detail > 1;

/** A call to the server that `start` makes, unless the last one is still under way. */
export function useAction<Input = void>(action: (input: Input) => Promise<unknown>, onSuccess?: () => void) {
  // `isPending` is only set at the next render, which a second click does not wait for.
  const underWay = useRef(false);
  const { mutate, isPending, error, reset } = useMutation({
    mutationFn: action,
    onSuccess,
    onSettled: () => void (underWay.current = false),
  });
  function start(input: Input) {
    if (underWay.current) return;
    underWay.current = true;
    mutate(input);
  }
  return { start, isPending, error, reset };
}
