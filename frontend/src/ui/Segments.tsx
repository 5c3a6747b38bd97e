interface SegmentsProps {
  label: string;
  choices: { key: string; title: string }[];
  chosen: string;
  onChoose: (key: string) => void;
}

/** A choice of one among a few. With nothing to choose from, it shows nothing. */
export function Segments({ label, choices, chosen, onChoose }: SegmentsProps) {
  if (choices.length < 2) return null;
  return (
    <div className="segments" role="group" aria-label={label}>
      {choices.map(({ key, title }) => (
        <button key={key} type="button" aria-pressed={key === chosen} onClick={() => onChoose(key)}>
          {title}
        </button>
      ))}
    </div>
  );
}
