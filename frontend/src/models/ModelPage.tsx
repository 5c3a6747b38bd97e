import { useQuery } from "@tanstack/react-query";
import { Code, Ruler } from "lucide-react";
import { use } from "react";
import { Link, Outlet, useParams } from "react-router";
import { changeModel, type ModelDetail } from "../api/generated";
import { isActive, modelItemQuery, modelQuery } from "../api/queries";
import { BuildButton } from "../compare/BuildDialog";
import { CurrentProject, ForEditors } from "../projects/current";
import { PageHeader, type Place } from "../shell/PageHeader";
import { Card } from "../ui/Card";
import { Dialog } from "../ui/Dialog";
import { bytes } from "../ui/format";
import { Unfinished } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Rename } from "../ui/Manage";
import { ShortNames, shortNamesOf } from "../ui/shortNames";
import { Opener } from "../ui/Opener";
import type { ModelContext } from "./context";
import { formatName } from "./formats";
import { Versions } from "./ModelVersions";
import { PinForm } from "./PinForm";
import { describePins, isMendable } from "./pins";

const VIEWS: Place[] = [
  ["Overview", ""],
  ["Which hardware?", "/compare"],
  ["What fits?", "/fit"],
  ["Graph", "/graph"],
  ["Support", "/support"],
  ["Builds", "/builds"],
  ["Versions", "/versions"],
];
// The views of a model whose import has failed.
const ALWAYS = ["", "/graph"];

export function ModelPage() {
  const query = useQuery(modelItemQuery(useParams().modelId!));
  const project = use(CurrentProject);
  return (
    <Loaded query={query} what="model" page>
      {(model) => project && <Model key={model.id} model={model} />}
    </Loaded>
  );
}

function Model({ model }: { model: ModelDetail }) {
  const imported = model.status === "succeeded";
  const format = model.summary ? [formatName(model.summary.format)] : [];
  const views = imported ? VIEWS : isActive(model) ? [] : VIEWS.filter(([, view]) => ALWAYS.includes(view));
  const rename = (title: string) => changeModel({ path: { model_id: model.id }, body: { title } });
  const pin = (close: () => void) => (
    <Dialog title="Shapes and outputs" onClose={close} wide>
      <PinForm model={model} onClose={close} />
    </Dialog>
  );

  return (
    <>
      <PageHeader
        trail={[["Models", `/projects/${model.project_id}`]]}
        title={model.title}
        rename={<Rename name="the model" current={model.title} rename={rename} />}
        tags={[
          `version ${model.version}`,
          ...format,
          bytes(model.size_bytes),
          ...describePins(model.options),
        ]}
        tabs={views.map(([label, view]) => [label, `/models/${model.id}${view}`])}
      >
        <ForEditors>
          {model.name.endsWith(".nnl") && (
            <Link className="button" to={`/projects/${model.project_id}/design?model=${model.id}`}>
              <Code aria-hidden /> Edit
            </Link>
          )}
          {imported && (
            <>
              <Opener dialog={pin}>
                <Ruler aria-hidden /> Shapes and outputs
              </Opener>
              <BuildButton model={model} className="primary" />
            </>
          )}
        </ForEditors>
      </PageHeader>
      {isActive(model) ? <NotImported model={model} /> : <Outlet context={model} />}
    </>
  );
}

/** Around the views that need the import's report. */
export function WithReport() {
  return (
    <Loaded query={useQuery(modelQuery(useParams().modelId!))} what="model">
      {(model) =>
        model.status === "succeeded" && model.report ? (
          <ShortNames value={shortNamesOf(model.report.graph)}>
            <Outlet context={{ model, report: model.report } satisfies ModelContext} />
          </ShortNames>
        ) : (
          <NotImported model={model} />
        )
      }
    </Loaded>
  );
}

function NotImported({ model }: { model: ModelDetail }) {
  const mendable = !isActive(model) && isMendable(model);
  return (
    <>
      <Unfinished job={model} noun="import" hasForm={mendable} />
      {mendable && (
        <ForEditors>
          <Card title="Shapes and outputs">
            <PinForm key={model.finished_at} model={model} />
          </Card>
        </ForEditors>
      )}
      {!isActive(model) && <Versions model={model} />}
    </>
  );
}
