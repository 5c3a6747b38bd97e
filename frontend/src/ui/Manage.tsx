import { useQueryClient } from "@tanstack/react-query";
import { Pencil, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Action } from "./Actions";
import { Dialog } from "./Dialog";
import { Input } from "./Fields";
import { FormDialog } from "./FormDialog";
import { Opener } from "./Opener";

interface DeleteProps {
  name: string;
  /** What else goes with it. */
  warning: ReactNode;
  remove: () => Promise<unknown>;
  verb?: string;
  /** Makes it a button with this text, and not an icon. */
  children?: string;
}

/** A button that deletes after a confirmation. */
export function Delete({ name, warning, remove, verb = "Delete", children }: DeleteProps) {
  const [asking, setAsking] = useState(false);
  const cache = useQueryClient();

  async function confirm() {
    await remove();
    // Nothing may ask for, or come back to, what went with it.
    cache.removeQueries({ type: "inactive" });
    setAsking(false);
  }

  return (
    <>
      <button
        type="button"
        className={children ? undefined : "icon quiet"}
        aria-label={children ? undefined : `${verb} ${name}`}
        title={children ? undefined : verb}
        onClick={() => setAsking(true)}
      >
        <Trash2 aria-hidden /> {children}
      </button>
      {asking && (
        <Dialog title={`${verb} ${name}?`} onClose={() => setAsking(false)}>
          <p>{warning}</p>
          <footer>
            <button onClick={() => setAsking(false)}>Keep</button>
            <Action className="danger" action={confirm}>
              {verb}
            </Action>
          </footer>
        </Dialog>
      )}
    </>
  );
}

interface RenameProps {
  /** What it is, or its present name. */
  name: string;
  current: string;
  optional?: boolean;
  rename: (name: string) => Promise<unknown>;
}

export function Rename({ name, current, optional, rename }: RenameProps) {
  return (
    <Opener
      className="icon quiet"
      aria-label={`Rename ${name}`}
      title="Rename"
      dialog={(close) => (
        <FormDialog
          title={`Rename ${name}`}
          verb="Rename"
          submit={(field) => rename(field("name").trim())}
          onClose={close}
        >
          <Input label="Name" name="name" defaultValue={current} required={!optional} maxLength={200} />
        </FormDialog>
      )}
    >
      <Pencil aria-hidden />
    </Opener>
  );
}
