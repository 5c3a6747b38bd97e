import { useQuery } from "@tanstack/react-query";
import { ChevronDown, FileArchive } from "lucide-react";
import { useMemo, useState } from "react";
import type { BundleFile, SourceSpan } from "../api/generated";
import { fileQuery, filesQuery, MOST_SOURCE_BYTES, sourceMapQuery } from "../api/queries";
import { useBuild } from "../builds/context";
import { Save } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { bytes, plural } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Empty } from "../ui/Messages";
import { useSelectedStep } from "../ui/selection";
import { Name } from "../ui/Table";
import { Code } from "./Code";

export function BuildSource() {
  const { build } = useBuild();
  const files = useQuery(filesQuery(build.id));
  const spans = useQuery(sourceMapQuery(build.id));
  return (
    <Loaded query={files} what="files">
      {(list) => (
        <Loaded query={spans} what="source map">
          {(map) => <Browser files={list} spans={map} />}
        </Loaded>
      )}
    </Loaded>
  );
}

function Browser({ files, spans }: { files: BundleFile[]; spans: SourceSpan[] }) {
  const { build, report } = useBuild();
  const [stated, setFile] = useParameter("file");
  const [step, select] = useSelectedStep(report);
  const [turn, setTurn] = useState(0);
  const places = useMemo(() => spans.filter((span) => span.steps.includes(step ?? -1)), [spans, step]);
  // The page opens where the selected node is, and stays there as the selection changes.
  const [opening] = useState(() => (places[0] ?? spans[0])?.file);
  const file = files.find(({ name }) => name === (stated ?? opening)) ?? files.find(({ text }) => text)!;
  const marked = useMemo(() => places.filter((span) => span.file === file.name), [places, file]);
  const current = places[turn % places.length];

  function selectAt(line: number) {
    const span = spans.find(
      (each) => each.file === file.name && each.first_line <= line && line <= each.last_line,
    );
    if (span && !places.includes(span)) select(span.steps[0]!);
  }

  function showNext() {
    setTurn(turn + 1);
    setFile(places[(turn + 1) % places.length]!.file);
  }

  return (
    <div className="card source">
      <nav aria-label="Files">
        {files.map(({ name, size_bytes }) => (
          <button key={name} aria-current={name === file.name || undefined} onClick={() => setFile(name)}>
            <Name>{name}</Name>
            <small>{bytes(size_bytes)}</small>
          </button>
        ))}
      </nav>
      <section aria-label="File">
        <div className="toolbar">
          <strong>{file.name}</strong>
          <small role="status">
            {file.size_bytes > MOST_SOURCE_BYTES && `The first ${bytes(MOST_SOURCE_BYTES)}. `}
            {step === undefined
              ? "Put the cursor in a kernel to select its node."
              : `Step ${step} is in ${plural(places.length, "place")}.`}
          </small>
          <div className="row push-right">
            {places.length > 0 && (
              <button className="small" onClick={showNext}>
                <ChevronDown aria-hidden /> Next place
              </button>
            )}
            <Save path={`/builds/${build.id}/files/${encodeURI(file.name)}`}>File</Save>
          </div>
        </div>
        {file.text ? (
          <Text
            name={file.name}
            marked={marked}
            shown={current?.file === file.name ? current : marked[0]}
            onLine={selectAt}
          />
        ) : (
          <Empty icon={FileArchive} title="This file is binary" />
        )}
      </section>
    </div>
  );
}

interface TextProps {
  name: string;
  marked: SourceSpan[];
  shown: SourceSpan | undefined;
  onLine: (line: number) => void;
}

function Text({ name, ...marks }: TextProps) {
  return (
    <Loaded query={useQuery(fileQuery(useBuild().build.id, name))} what="file">
      {(text) => <Code label="Source" filename={name} text={text} {...marks} />}
    </Loaded>
  );
}
