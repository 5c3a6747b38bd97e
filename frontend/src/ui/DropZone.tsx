import { useMutation } from "@tanstack/react-query";
import { Upload } from "lucide-react";
import { type DragEvent, useEffect, useRef, useState } from "react";
import type { Transfer } from "../api/upload";
import { ChooseFile } from "./Actions";
import { bytes } from "./format";
import { Failure } from "./Messages";

interface DropZoneProps {
  title: string;
  hint: string;
  upload: (transfer: Transfer) => Promise<unknown>;
}

/** Takes one file, dropped or chosen, and shows its upload's progress. */
export function DropZone({ title, hint, upload }: DropZoneProps) {
  const underWay = useRef<AbortController>(null);
  const [hovering, setHovering] = useState(false);
  const [fraction, setFraction] = useState(0);
  useEffect(() => () => underWay.current?.abort(), []);

  const { mutate, variables, isPending, error } = useMutation({
    mutationFn: async ([file, ...others]: File[]) => {
      if (!file || others.length > 0) throw new Error("Drop one file at a time.");
      underWay.current = new AbortController();
      const { signal } = underWay.current;
      setFraction(0);
      try {
        await upload({ file, signal, onProgress: setFraction });
      } catch (failure) {
        if (!signal.aborted) throw failure;
      }
    },
  });
  const sent = isPending ? variables[0] : undefined;

  function onDrag(event: DragEvent) {
    event.preventDefault();
    setHovering(event.type === "dragover");
    if (event.type === "drop" && !isPending) mutate([...event.dataTransfer.files]);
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
        {sent ? (
          <>
            <strong>
              Uploading {sent.name} ({bytes(sent.size)})
            </strong>
            <progress aria-label="Upload" value={fraction} />
            <button type="button" onClick={() => underWay.current?.abort()}>
              Cancel
            </button>
          </>
        ) : (
          <>
            <strong>{title}</strong>
            <p>{hint}</p>
            <ChooseFile onFile={(file) => mutate([file])}>Choose a file</ChooseFile>
          </>
        )}
      </div>
      {error && <Failure title="The upload failed" message={error.message} />}
    </>
  );
}
