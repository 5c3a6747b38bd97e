import { ChevronDown, Download } from "lucide-react";
import { type ComponentProps, type ReactNode, useRef } from "react";
import { download } from "../api/queries";
import { Dialog } from "./Dialog";
import { Menu } from "./Menu";
import { Spinner } from "./Messages";
import { isRepeated, useAction } from "./useAction";

interface ActionProps extends ComponentProps<"button"> {
  action: () => Promise<unknown>;
  icon?: ReactNode;
}

/** A button that calls the server. It waits for the answer, and shows the reason if that is a refusal. */
export function Action({ action, icon, children, ...button }: ActionProps) {
  const { start, isPending, error, reset } = useAction(action);
  return (
    <>
      <button
        type="button"
        {...button}
        aria-disabled={isPending}
        onClick={(click) => isRepeated(click) || start()}
      >
        {icon && (isPending ? <Spinner /> : icon)}
        {children}
      </button>
      {error && (
        <Dialog title="That did not work" onClose={reset}>
          <p className="verbatim">{error.message}</p>
          <footer>
            <button onClick={reset}>Close</button>
          </footer>
        </Dialog>
      )}
    </>
  );
}

/** A download from the server. */
export function Save({ path, className = "button small", children }: { path: string } & ComponentProps<"a">) {
  return (
    <a className={className} href={download(path)} download>
      <Download aria-hidden />
      {children}
    </a>
  );
}

/** The formats in which the server exports what lies at a path. */
export function Export({
  path,
  className,
  label = "Export",
}: {
  path: string;
  className?: string;
  label?: string;
}) {
  const formats = { csv: "CSV", json: "JSON", html: "HTML report" };
  const face = (
    <>
      {label} <ChevronDown aria-hidden />
    </>
  );
  return (
    <Menu face={face} className={className}>
      {Object.entries(formats).map(([format, title]) => (
        <Save key={format} className="" path={`${path}/export?format=${format}`}>
          {title}
        </Save>
      ))}
    </Menu>
  );
}

/** Downloads text that the page itself has made. */
export function saveText(filename: string, text: string) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text]));
  link.download = filename;
  link.click();
  URL.revokeObjectURL(link.href);
}

interface ChooseFileProps extends ComponentProps<"button"> {
  onFile: (file: File, all: File[]) => void;
  takes?: "one" | "several" | "folder";
}

/** A button that opens the browser's file chooser. */
export function ChooseFile({ onFile, takes = "one", ...button }: ChooseFileProps) {
  const picker = useRef<HTMLInputElement>(null);
  return (
    <>
      <button type="button" {...button} onClick={() => picker.current!.click()} />
      <input
        ref={picker}
        type="file"
        hidden
        multiple={takes === "several"}
        {...(takes === "folder" && { webkitdirectory: "" })}
        onChange={({ target }) => {
          if (target.files?.[0]) onFile(target.files[0], [...target.files]);
          // So that choosing the same file again is a change.
          target.value = "";
        }}
      />
    </>
  );
}
