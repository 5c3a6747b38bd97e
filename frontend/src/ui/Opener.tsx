import { type ComponentProps, type ReactNode, useState } from "react";

interface OpenerProps extends ComponentProps<"button"> {
  /** Makes the dialog, given the way to close it. */
  dialog: (close: () => void) => ReactNode;
}

/** A button that opens a dialog. */
export function Opener({ dialog, ...button }: OpenerProps) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button type="button" {...button} onClick={() => setOpen(true)} />
      {open && dialog(() => setOpen(false))}
    </>
  );
}
