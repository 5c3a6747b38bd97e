import { FileUp } from "lucide-react";
import { useState } from "react";
import type { HardwareCheck } from "../api/generated";
import { MachineDiagram } from "../targets/MachineDiagram";
import { ChooseFile } from "../ui/Actions";
import { Dialog } from "../ui/Dialog";
import { Loading } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { resolve, type Schema, type Values } from "../options/schema";

/** The fields of a tta description that are set here, and not in the form. */
export const TTA_FIELDS = ["connections", "adf"];

const MOST_BUSES = 16;

interface WiringProps {
  schema: Schema;
  values: Values;
  check: HardwareCheck | undefined;
  onChange: (values: Values) => void;
  onFile: (file: File) => void;
}

/** The machine that a description makes, as it is typed. */
export function Wiring({ check, onFile, ...form }: WiringProps) {
  const { values, onChange } = form;
  // The last good machine stays in view while a value is wrong.
  const [machine, setMachine] = useState(check?.machine);
  if (check?.machine && check.machine !== machine) setMachine(check.machine);

  return (
    <div className="wiring">
      {machine ? <MachineDiagram machine={machine} /> : !check && <Loading />}
      <div className="row">
        {values.adf ? (
          <button className="small" onClick={() => onChange({ ...values, adf: null })}>
            Drop the OpenASIP machine, and edit its values
          </button>
        ) : (
          <Opener className="small" dialog={(close) => <Connections {...form} onClose={close} />}>
            Edit connections
          </Opener>
        )}
        <ChooseFile className="small" onFile={onFile}>
          <FileUp aria-hidden /> Load an OpenASIP .adf
        </ChooseFile>
      </div>
    </div>
  );
}

function Connections({
  schema,
  values,
  onChange,
  onClose,
}: Omit<WiringProps, "check" | "onFile"> & { onClose: () => void }) {
  const units = resolve(schema.properties!.connections!.propertyNames!, schema).enum as string[];
  const buses = [...Array(Math.max(0, Math.min(MOST_BUSES, Math.trunc(Number(values.buses)) || 0))).keys()];
  const connections = values.connections as Record<string, number[]>;
  const isOn = (unit: string, bus: number) => connections[unit]?.includes(bus) ?? true;

  function toggle(unit: string, bus: number) {
    const attached = buses.filter((each) => isOn(unit, each) !== (each === bus));
    const others = Object.entries(connections).filter(([name]) => name !== unit);
    // A unit that is left out is on every bus, however many there come to be.
    const own = attached.length < buses.length ? { [unit]: attached } : {};
    onChange({ ...values, connections: { ...Object.fromEntries(others), ...own } });
  }

  return (
    <Dialog title="Connections" onClose={onClose} wide>
      <table className="connections" aria-label="Connections">
        <thead>
          <tr>
            <th scope="col">Unit, on bus</th>
            {buses.map((bus) => (
              <th key={bus} scope="col">
                {bus}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {units.map((unit) => (
            <tr key={unit}>
              <td>{unit}</td>
              {buses.map((bus) => (
                <td key={bus}>
                  <input
                    type="checkbox"
                    aria-label={`${unit} on bus ${bus}`}
                    checked={isOn(unit, bus)}
                    onChange={() => toggle(unit, bus)}
                  />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      <footer>
        <button onClick={onClose}>Done</button>
      </footer>
    </Dialog>
  );
}
