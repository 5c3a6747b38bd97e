import type { ReactNode } from "react";
import { Dialog } from "./Dialog";
import { Failure } from "./Messages";
import { isRepeated, useAction } from "./useAction";

interface FormDialogProps {
  title: string;
  /** The text of the button that submits. */
  verb: string;
  /** Takes the named fields' values. The dialog closes once it succeeds. */
  submit: (field: (name: string) => string) => unknown;
  onClose: () => void;
  wide?: boolean;
  children: ReactNode;
}

export function FormDialog({ title, verb, submit, onClose, wide, children }: FormDialogProps) {
  const { start, isPending, error } = useAction(
    async (form: FormData) => await submit((name) => (form.get(name) as string | null) ?? ""),
    onClose,
  );
  return (
    <Dialog title={title} onClose={onClose} wide={wide}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          // A dialog inside another is its child in React, though not in the document.
          event.stopPropagation();
          start(new FormData(event.currentTarget));
        }}
      >
        <div className="stack">
          {children}
          {error && <Failure title="That did not work" message={error.message} />}
        </div>
        <footer>
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <button
            className="primary"
            aria-disabled={isPending}
            onClick={(click) => isRepeated(click) && click.preventDefault()}
          >
            {verb}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
