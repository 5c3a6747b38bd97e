import { lazy, Suspense } from "react";
import { Loading } from "../ui/Messages";

/** Lines count from 1, and both ends are included. */
export interface Lines {
  first_line: number;
  last_line: number;
}

export interface Fault {
  line: number | null;
  column: number | null;
  message: string;
}

export interface CodeProps {
  label: string;
  /** Decides the highlighting. */
  filename: string;
  text: string;
  /** Without it the text is read-only. */
  onChange?: (text: string) => void;
  /** These are tinted, and `shown` is scrolled to. Keep both the same objects between renders. */
  marked?: Lines[];
  shown?: Lines;
  faults?: Fault[];
  /** The user has put the cursor on a line. */
  onLine?: (line: number) => void;
}

const Editor = lazy(() => import("./Editor"));

/** Source text with highlighting. CodeMirror loads with the first. */
export function Code(props: CodeProps) {
  return (
    <div className="code">
      <Suspense fallback={<Loading />}>
        <Editor {...props} />
      </Suspense>
    </div>
  );
}
