import { Input } from "../ui/Fields";

const LEAST_LENGTH = 10;

/** A form's field `password`. */
export function NewPassword({ label = "New password" }: { label?: string }) {
  return (
    <Input
      label={label}
      name="password"
      type="password"
      autoComplete="new-password"
      hint={`At least ${LEAST_LENGTH} characters.`}
      minLength={LEAST_LENGTH}
      required
    />
  );
}
