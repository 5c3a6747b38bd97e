import type { TtaMachine, TtaUnit, TtaUse } from "../api/generated";
import { percent, plural } from "../ui/format";
import type { Hue } from "../ui/theme";

const UNIT = { width: 66, height: 46, pitch: 74, top: 40 };
const BUS = { top: 122, pitch: 24 };
const LEFT = 104;
const RIGHT = 46;
// A unit's two sockets lie this far to each side of its middle.
const SOCKET = 9;

const HUES: Record<TtaUnit["kind"], Hue> = {
  function: "blue",
  registers: "green",
  immediate: "amber",
  control: "slate",
};

/** Units along the top, buses beneath, and a dot wherever a unit's socket meets a bus. */
export function MachineDiagram({ machine, use }: { machine: TtaMachine; use?: TtaUse }) {
  const { buses, units } = machine;
  const width = LEFT + units.length * UNIT.pitch + RIGHT;
  const busY = (index: number) => BUS.top + index * BUS.pitch;
  const share = (count = 0) => use && count / (use.cycles || 1);

  function sockets(unit: TtaUnit, middle: number) {
    return (["readers", "writers"] as const).map((role) => {
      const x = middle + (role === "readers" ? -SOCKET : SOCKET);
      const joined = buses.flatMap((bus, index) => (bus[role].includes(unit.name) ? [busY(index)] : []));
      return (
        <g key={role} className={role}>
          {joined.length > 0 && <line x1={x} x2={x} y1={UNIT.top + UNIT.height} y2={joined.at(-1)} />}
          {joined.map((y) => (
            <circle key={y} cx={x} cy={y} r={3.5} />
          ))}
        </g>
      );
    });
  }

  return (
    <figure className="machine">
      <svg
        viewBox={`0 0 ${width} ${busY(buses.length) - 8}`}
        style={{ maxWidth: 1.15 * width }}
        role="img"
        aria-label={`${plural(units.length, "unit")} on ${buses.length} buses`}
      >
        {buses.map(({ name, bits }, index) => (
          <g key={name} transform={`translate(0 ${busY(index)})`}>
            <text y={4}>{name}</text>
            <text x={LEFT - 10} y={4} textAnchor="end" className="faint">
              {bits} bits
            </text>
            <line className="bus" x1={LEFT} x2={width - RIGHT} strokeWidth={bits > 32 ? 6 : 2.5} />
            {use && (
              <text x={width} y={4} textAnchor="end">
                {percent(share(use.buses[name])!)}
              </text>
            )}
          </g>
        ))}
        {units.map((unit, index) => {
          const middle = LEFT + (index + 0.5) * UNIT.pitch;
          return (
            <g key={unit.name} style={{ color: `var(--${HUES[unit.kind]})` }}>
              {sockets(unit, middle)}
              <Unit unit={unit} middle={middle} busy={share(use?.units[unit.name])} />
            </g>
          );
        })}
      </svg>
      <figcaption className="legend">
        <span className="dot hollow" /> reads the bus <span className="dot" /> writes to it. Thick buses carry
        vectors.
      </figcaption>
    </figure>
  );
}

function Unit({ unit, middle, busy }: { unit: TtaUnit; middle: number; busy: number | undefined }) {
  const operations = Object.entries(unit.operations);
  const note = operations.length > 0 ? plural(operations.length, "op") : "";
  return (
    <g transform={`translate(${middle} 0)`} textAnchor="middle">
      <title>{operations.map(([name, cycles]) => `${name}: ${plural(cycles, "cycle")}`).join("\n")}</title>
      {unit.memory && (
        <>
          <line y1={24} y2={UNIT.top} />
          <rect className="memory" x={-UNIT.width / 2} y={2} width={UNIT.width} height={22} rx={4} />
          <text y={17} className="faint">
            {unit.memory}
          </text>
        </>
      )}
      <rect x={-UNIT.width / 2} y={UNIT.top} width={UNIT.width} height={UNIT.height} rx={7} />
      <text y={UNIT.top + 20} fontWeight={600}>
        {unit.name}
      </text>
      <text y={UNIT.top + 36} className="faint">
        {busy === undefined || !note ? note : percent(busy)}
      </text>
    </g>
  );
}
