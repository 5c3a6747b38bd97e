import { useNavigate } from "react-router";
import { buildSweepPoint, type SweepDetail, type SweepPoint } from "../api/generated";
import { Facts } from "../ui/Facts";
import { label, showNumber } from "../ui/format";
import { FormDialog } from "../ui/FormDialog";
import { Opener } from "../ui/Opener";
import { MachineName, useNaming } from "./MachineName";

/** All that sets a point's machine apart from the one that the sweep starts from. */
export const changesOf = ({ changes, implied }: SweepPoint) => ({ ...changes, ...implied });

interface UseProps {
  sweep: SweepDetail;
  /** An index into its points. */
  point: number;
}

/** Builds the model on one of a sweep's machines, and may save that machine in the project. */
export function UseMachine(props: UseProps) {
  return (
    <Opener className="small" dialog={(close) => <UseDialog {...props} onClose={close} />}>
      Use this machine
    </Opener>
  );
}

function UseDialog({ sweep, point, onClose }: UseProps & { onClose: () => void }) {
  const { target, hardware, points, model } = sweep.report!;
  const changes = changesOf(points[point]!);
  const navigate = useNavigate();
  const naming = useNaming(
    [hardware.name, ...Object.entries(changes).map(([name, value]) => showNumber(value, name))]
      .join("-")
      .replaceAll(/[ ,]/g, "")
      .slice(0, 80),
  );

  async function submit() {
    const { name, new_version } = naming.value;
    const { data } = await buildSweepPoint({
      path: { sweep_id: sweep.id },
      body: { point, name: name.trim() || null, new_version },
    });
    await navigate(`/builds/${data.id}`);
  }

  return (
    <FormDialog title="Use this machine" verb="Build and run" submit={submit} onClose={onClose}>
      <p className="muted">Builds {model} on it, with the options and data of the sweep.</p>
      <Facts facts={Object.entries(changes).map(([name, value]) => [label(name), showNumber(value, name)])} />
      <MachineName
        target={target}
        hint="It is saved in the project under this name. Leave it empty to only build."
        {...naming}
      />
    </FormDialog>
  );
}
