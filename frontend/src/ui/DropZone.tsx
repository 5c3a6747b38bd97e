import { Upload } from "lucide-react";
import { type DragEvent, useEffect, useRef, useState } from "react";
import { chosenMembers, droppedMembers, type Member, packed } from "../api/packing";
import type { Transfer } from "../api/upload";
import { ChooseFile } from "./Actions";
import { bytes } from "./format";
import { Failure } from "./Messages";
import { useAction } from "./useAction";

interface DropZoneProps {
  title: string;
  hint: string;
  upload: (transfer: Transfer) => Promise<unknown>;
  /** For what is always one file. */
  single?: boolean;
}

/** Takes files or a folder, dropped or chosen, and shows its upload's progress. */
export function DropZone({ title, hint, upload, single }: DropZoneProps) {
  const underWay = useRef<AbortController>(null);
  const [hovering, setHovering] = useState(false);
  const [fraction, setFraction] = useState(0);
  const [sent, setSent] = useState<File>();
  useEffect(() => () => underWay.current?.abort(), []);

  const { start, isPending, error } = useAction(async (given: Member[] | Promise<Member[]>) => {
    underWay.current = new AbortController();
    const { signal } = underWay.current;
    setFraction(0);
    setSent(undefined);
    try {
      const members = await given;
      if (single && members.length > 1) throw new Error("Drop one file at a time.");
      const file = await packed(members);
      signal.throwIfAborted();
      setSent(file);
      await upload({ file, signal, onProgress: setFraction });
    } catch (failure) {
      if (!signal.aborted) throw failure;
    }
  });
  const choose = (_: File, files: File[]) => start(chosenMembers(files));

  function onDrag(event: DragEvent) {
    event.preventDefault();
    setHovering(event.type === "dragover");
    if (event.type === "drop") start(droppedMembers(event.dataTransfer));
  }

  return (
    <>
      <div
        className="drop-zone empty"
        data-hovering={hovering}
        onDragOver={onDrag}
        onDragLeave={onDrag}
        onDrop={onDrag}
      >
        <Upload aria-hidden />
        {isPending ? (
          <>
            <strong>{sent ? `Uploading ${sent.name} (${bytes(sent.size)})` : "Reading the files"}</strong>
            <progress aria-label="Upload" value={sent && fraction} />
            <button type="button" onClick={() => underWay.current?.abort()}>
              Cancel
            </button>
          </>
        ) : (
          <>
            <strong>{title}</strong>
            <p>{hint}</p>
            <div className="row">
              <ChooseFile takes={single ? "one" : "several"} onFile={choose}>
                Choose a file
              </ChooseFile>
              {!single && (
                <ChooseFile takes="folder" onFile={choose}>
                  Choose a folder
                </ChooseFile>
              )}
            </div>
          </>
        )}
      </div>
      {error && <Failure title="The upload failed" message={error.message} />}
    </>
  );
}
