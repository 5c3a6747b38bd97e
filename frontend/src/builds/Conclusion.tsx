import { Gauge, TriangleAlert } from "lucide-react";
import type { Change, CompileOptions, Fidelity } from "../api/generated";
import { Basis } from "../ui/Basis";
import { briefly } from "../ui/format";
import { useBuild, useFigures } from "./context";
import { Rebuild } from "./Rebuild";

/** Above every view of a build whose output is far from the float model's, with the change that would mend it. */
export function FarWarning({ buildId, fidelity, changes }: ChangesProps & { fidelity: Fidelity | null }) {
  if (fidelity?.verdict !== "far") return null;
  return (
    <section className="callout warning" aria-label="Far from the float model">
      <TriangleAlert aria-hidden />
      <div className="conclusion">
        <strong>{fidelity.message}</strong>
        <Changes buildId={buildId} changes={changes} />
      </div>
    </section>
  );
}

export function Conclusion() {
  const { build, report } = useBuild();
  const limit = useFigures().data?.limit;
  const { fidelity, advice } = report;
  const warned = fidelity?.verdict === "far";
  if (!limit) return null;
  return (
    <section className="callout" aria-label="What limits it">
      <Gauge aria-hidden />
      <div className="conclusion">
        <p>{briefly(limit)}</p>
        {fidelity && !warned && <p>{fidelity.message}</p>}
        {advice && !warned && <Changes buildId={build.id} changes={advice.changes} />}
      </div>
    </section>
  );
}

interface ChangesProps {
  buildId: string;
  changes: Change[];
}

function Changes({ buildId, changes }: ChangesProps) {
  return changes.map(({ title, expected, gain, control, options, needs_calibration }) => (
    <div key={title} className="change">
      <p>
        <strong>{title}.</strong> Expect {expected}. <Basis of={gain.basis} />
        <small>
          In “Build and run…”, set {control}
          {needs_calibration && ", and choose calibration data"}.
        </small>
      </p>
      {!needs_calibration && (
        <Rebuild buildId={buildId} changes={options as CompileOptions} className="small">
          Build with this
        </Rebuild>
      )}
    </div>
  ));
}
