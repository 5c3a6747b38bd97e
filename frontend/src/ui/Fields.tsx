import { Search } from "lucide-react";
import { type ComponentProps, type ReactNode, useId } from "react";

interface FieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

interface InputProps extends ComponentProps<"input"> {
  label: string;
  hint?: string;
}

export function Input({ label, hint, ...input }: InputProps) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input id={id} aria-describedby={hint && `${id}-hint`} autoComplete="off" {...input} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export function TextField({ onChange, ...input }: FieldProps & Omit<InputProps, "onChange">) {
  return <Input {...input} onChange={({ target }) => onChange(target.value)} />;
}

/** Text of several lines. It grows with them. */
export function LinesField({
  label,
  hint,
  onChange,
  ...area
}: FieldProps & Pick<InputProps, "hint" | "placeholder" | "aria-invalid">) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <textarea
        id={id}
        aria-describedby={hint && `${id}-hint`}
        rows={Math.min(6, area.value.split("\n").length)}
        spellCheck={false}
        {...area}
        onChange={({ target }) => onChange(target.value)}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export type Choices = [value: string, text: string][];

export function Options({ choices }: { choices: Choices }) {
  return choices.map(([value, text]) => (
    <option key={value} value={value}>
      {text}
    </option>
  ));
}

interface SelectProps extends FieldProps {
  choices: Choices;
  hint?: string;
  /** Puts the label beside the list. */
  inline?: boolean;
}

export function SelectField({ label, value, onChange, choices, hint, inline }: SelectProps) {
  const id = useId();
  return (
    <div className={inline ? "field inline" : "field"}>
      <label htmlFor={id}>{label}</label>
      <select id={id} value={value} onChange={({ target }) => onChange(target.value)}>
        <Options choices={choices} />
      </select>
      {hint && <small>{hint}</small>}
    </div>
  );
}

interface CheckProps {
  checked: boolean;
  onChange: (checked: boolean) => void;
  disabled?: boolean;
  hint?: string;
  children: ReactNode;
}

export function Check({ checked, onChange, disabled, hint, children }: CheckProps) {
  return (
    <label className="check">
      <input
        type="checkbox"
        checked={checked}
        disabled={disabled}
        onChange={({ target }) => onChange(target.checked)}
      />
      <span>
        {children}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

/** The slash key moves to the page's search field. */
export function SearchField({ label, ...input }: ComponentProps<"input"> & { label: string }) {
  return (
    <div className="search">
      <Search aria-hidden />
      <input type="search" aria-label={label} aria-keyshortcuts="/" placeholder={label} {...input} />
      <kbd aria-hidden>/</kbd>
    </div>
  );
}
