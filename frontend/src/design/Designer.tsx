import { useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import type { ImportOptions, ModelReport } from "../api/generated";
import { nnlQuery } from "../api/queries";
import { GraphView } from "../graph/GraphView";
import { ForEditors } from "../projects/current";
import { PageTitle } from "../shell/PageHeader";
import { Code } from "../source/Code";
import { saveText } from "../ui/Actions";
import { useSettled } from "../ui/useSettled";
import { CheckResult } from "./CheckResult";
import { LayerForm } from "./LayerForm";
import { type Network, writeNnl } from "./layers";

interface DesignerProps {
  title: string;
  filename: string;
  source: string;
  onSource: (source: string) => void;
  /** With it, the layer form stands in place of the text. */
  form: { network: Network; onChange: (network: Network) => void } | undefined;
  options: ImportOptions;
  /** The buttons that save. They are disabled until the compiler has taken this very source. */
  saving: (disabled: boolean) => ReactNode;
  /** The toolbar. */
  children: ReactNode;
}

/** A network's source, checked as it is typed, beside its graph. */
export function Designer({
  title,
  filename,
  source,
  onSource,
  form,
  options,
  saving,
  children,
}: DesignerProps) {
  const checked = useSettled(source);
  const { data, error, isPending, isPlaceholderData } = useQuery(nnlQuery(checked, options));
  const busy = isPending || isPlaceholderData || checked !== source;
  const faults = useMemo(() => data?.errors ?? [], [data]);
  // A graph stays in view while the text is broken.
  const [report, setReport] = useState<ModelReport>();
  if (data?.report && data.report !== report) setReport(data.report);

  return (
    <>
      <PageTitle
        title={title}
        about="The graph follows as you type. Weights are seeded, so figures come before training."
      >
        <button onClick={() => saveText(filename, source)}>
          <Download aria-hidden /> Download
        </button>
        <ForEditors>{saving(busy || !data?.report)}</ForEditors>
      </PageTitle>
      <div className="designer">
        <section className="card" aria-label="Network">
          <div className="toolbar">{children}</div>
          {form ? (
            <LayerForm {...form} faulty={faults[0] && faults[0].line - writeNnl(form.network).firstLine} />
          ) : (
            <Code
              label="NNL source"
              filename="network.nnl"
              text={source}
              onChange={onSource}
              faults={faults}
            />
          )}
          <CheckResult check={data} error={error} busy={busy} placed={!form} />
        </section>
        {report ? (
          <GraphView graph={report.graph} compact />
        ) : (
          <div className="card empty">The graph shows once the network is valid.</div>
        )}
      </div>
    </>
  );
}
