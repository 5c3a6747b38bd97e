import { useQuery } from "@tanstack/react-query";
import { Terminal } from "lucide-react";
import { use } from "react";
import { Outlet, useParams } from "react-router";
import { type BuildDetail, changeBuild, type Report } from "../api/generated";
import { DeletedDataNotes } from "../data/deletion";
import { buildQuery, commandsQuery, figuresQuery, modelItemQuery } from "../api/queries";
import { OTHER_SHAPES } from "../models/pins";
import { CurrentProject } from "../projects/current";
import { PageHeader } from "../shell/PageHeader";
import { Export, Save } from "../ui/Actions";
import { Copyable } from "../ui/Copy";
import { Dialog } from "../ui/Dialog";
import { Unfinished } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Rename } from "../ui/Manage";
import { ShortNames, shortNamesOf } from "../ui/shortNames";
import { Opener } from "../ui/Opener";
import { FarWarning } from "./Conclusion";
import type { BuildContext } from "./context";
import { optionTags } from "./describe";
import { PackageMenu } from "./PackageMenu";
import { RebuildToFit } from "./Rebuild";

/** A view with a third entry is there only if the report has that part. */
const VIEWS: [label: string, path: string, part?: keyof Report][] = [
  ["Overview", ""],
  ["Graph", "/graph"],
  ["Memory", "/memory"],
  ["Benchmarks", "/benchmarks"],
  ["Placement", "/placement", "placement"],
  ["Kernels", "/kernels", "opencl"],
  ["Processor", "/processor", "tta"],
  ["FPGA", "/fpga", "tta"],
  ["Quantisation", "/quantisation", "quantisation"],
  ["Weights", "/weights", "packing"],
  ["Source", "/source"],
  ["Try it", "/try"],
  ["Runs", "/runs"],
  ["Difference", "/difference"],
];

export function BuildPage() {
  const query = useQuery(buildQuery(useParams().buildId!));
  const project = use(CurrentProject);
  return (
    <Loaded query={query} what="build" page>
      {(build) => project && <Build key={build.id} build={build} />}
    </Loaded>
  );
}

function Build({ build }: { build: BuildDetail }) {
  const model = useQuery(modelItemQuery(build.model_id)).data;
  const { id, report } = build;
  const other = useQuery(figuresQuery(id)).data?.current === false;
  const views = VIEWS.filter(([, , part]) => report && (!part || report[part]));
  const version = model && model.version > 1 ? `, version ${model.version}` : "";
  const rename = (label: string) => changeBuild({ path: { build_id: id }, body: { label: label || null } });

  return (
    <>
      <PageHeader
        trail={[
          ["Models", `/projects/${build.project_id}`],
          [(model?.title ?? "Model") + version, `/models/${build.model_id}`],
        ]}
        title={build.label ?? `${build.target} build`}
        rename={<Rename name="the build" current={build.label ?? ""} optional rename={rename} />}
        tags={[
          ...(build.label ? [build.target] : []),
          ...optionTags(build),
          ...(other ? [OTHER_SHAPES] : []),
        ]}
        tabs={views.map(([label, view]) => [label, `/builds/${id}${view}`])}
      >
        <Opener dialog={(close) => <Commands buildId={id} onClose={close} />}>
          <Terminal aria-hidden /> Copy as CLI or curl
        </Opener>
        {report && (
          <>
            <Export path={`/builds/${id}`} />
            <PackageMenu buildId={id} />
            <Save className="button primary" path={`/builds/${id}/bundle`}>
              Download bundle
            </Save>
          </>
        )}
      </PageHeader>
      {report?.advice && (
        <FarWarning buildId={id} fidelity={report.fidelity} changes={report.advice.changes} />
      )}
      <DeletedDataNotes build={build} />
      {report ? (
        <ShortNames value={shortNamesOf(report.graph)}>
          <Outlet context={{ build, report } satisfies BuildContext} />
        </ShortNames>
      ) : (
        <Unfinished job={{ ...build, current: !other }} noun="build">
          <RebuildToFit buildId={id} details={build.error_details} className="small primary" />
        </Unfinished>
      )}
    </>
  );
}

function Commands({ buildId, onClose }: { buildId: string; onClose: () => void }) {
  return (
    <Dialog title="Make this build again" onClose={onClose} wide>
      <Loaded query={useQuery(commandsQuery(buildId))} what="commands">
        {({ cli, curl }) => (
          <div className="stack">
            <h3>On your machine</h3>
            <Copyable label="CLI" text={cli} />
            <h3>On this server, with an API token</h3>
            <Copyable label="curl" text={curl} />
          </div>
        )}
      </Loaded>
      <footer>
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}
