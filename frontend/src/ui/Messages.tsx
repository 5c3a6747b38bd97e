import { CircleAlert, Info, LoaderCircle, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

interface FailureProps {
  title: string;
  message: string;
  children?: ReactNode;
}

/** An error, whole and with its line breaks. */
export function Failure({ title, message, children }: FailureProps) {
  return (
    <div className="callout failure" role="alert">
      <CircleAlert aria-hidden />
      <div>
        <strong>{title}</strong>
        <p className="verbatim">{message}</p>
        {children}
      </div>
    </div>
  );
}

export function Notes({ notes }: { notes: string[] }) {
  if (notes.length === 0) return null;
  return (
    <section className="callout" aria-label="Notes">
      <Info aria-hidden />
      <ul>
        {notes.map((note, index) => (
          <li key={index} className="verbatim">
            {note}
          </li>
        ))}
      </ul>
    </section>
  );
}

interface EmptyProps {
  icon: LucideIcon;
  title: string;
  /** For where it is the whole page. */
  heading?: boolean;
  children?: ReactNode;
}

export function Empty({ icon: Icon, title, heading, children }: EmptyProps) {
  return (
    <div className="empty">
      <Icon aria-hidden />
      {heading ? <h1>{title}</h1> : <strong>{title}</strong>}
      {heading && <title>{`${title} · Edgesmith`}</title>}
      {children}
    </div>
  );
}

export const Spinner = () => <LoaderCircle className="spinner" aria-hidden />;

export function Loading() {
  return (
    <div className="empty loading" role="status">
      <Spinner /> Loading…
    </div>
  );
}
