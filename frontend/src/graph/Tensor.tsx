import type { ReactNode } from "react";
import type { FileTensor, Histogram } from "../api/generated";
import { bytes, digits, most, percent, shape, sum } from "../ui/format";
import { Name } from "../ui/Table";
import { quantisation } from "../ui/tensors";

// Values that take no more than a line or two are shown at once.
const LONGEST_OPEN = 80;

interface TensorProps {
  tensor: FileTensor;
  /** What its reader calls it. */
  role?: string;
  children?: ReactNode;
}

export function Tensor({ tensor, role, children }: TensorProps) {
  const { values, histogram, size_bytes, scale } = tensor;
  return (
    <div className="tensor">
      <div className="row">
        {role && <span className="muted">{role}</span>}
        {tensor.shape ? <strong>{shape(tensor.shape)}</strong> : <span>no stated shape</span>} {tensor.dtype}
        {tensor.constant && <span className="tag">{size_bytes ? bytes(size_bytes) : "constant"}</span>}
        {tensor.inferred && (
          <span className="tag" title="The file states no shape. This is the one that the import found.">
            inferred
          </span>
        )}
      </div>
      <div>{quantisation(tensor)}</div>
      <div className="tensor-name">
        <Name>{tensor.name}</Name>
      </div>
      {Object.entries(tensor.properties ?? {}).map(([term, value]) => (
        <div key={term} className="tensor-name">
          {term}: {value}
        </div>
      ))}
      {histogram && <Spread histogram={histogram} />}
      {values && <Numbers title="Values" text={values} />}
      {scale && scale.length > 1 && (
        <Numbers title="Scales" text={scale.map((each) => Number(each.toPrecision(6))).join(", ")} folded />
      )}
      {children}
    </div>
  );
}

function Numbers({ title, text, folded }: { title: string; text: string; folded?: boolean }) {
  const numbers = <p className="numbers">{text}</p>;
  if (!folded && text.length <= LONGEST_OPEN) return numbers;
  return (
    <details>
      <summary>{title}</summary>
      {numbers}
    </details>
  );
}

export function Spread({ histogram }: { histogram: Histogram }) {
  const { counts, low, high, mean, deviation, zeros } = histogram;
  if (low === high) return <div>All values are {digits(low)}.</div>;
  const tallest = most(counts);
  return (
    <figure className="histogram">
      <svg
        viewBox={`0 0 ${counts.length} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Histogram of values from ${digits(low)} to ${digits(high)}`}
      >
        {counts.map((count, bin) => {
          const height = count && Math.max(0.02, count / tallest);
          return <rect key={bin} x={bin + 0.08} y={1 - height} width={0.84} height={height} />;
        })}
      </svg>
      <figcaption>
        <span>{digits(low)}</span>
        <span>
          {digits(mean)} ± {digits(deviation)}
          {zeros > 0 && `, ${percent(zeros / sum(counts))} zeros`}
        </span>
        <span>{digits(high)}</span>
      </figcaption>
    </figure>
  );
}
