import { useQuery } from "@tanstack/react-query";
import type { Report } from "../api/generated";
import { targetSchemasQuery } from "../api/queries";
import { type Schema, titleOf } from "../options/schema";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { showValue } from "../ui/format";

/** The target's own options that a build was made with. */
export function TargetOptionsCard({ report: { target, options } }: { report: Report }) {
  const schema: Schema = useQuery(targetSchemasQuery(target)).data?.options ?? {};
  const fields = Object.entries(schema.properties ?? {}).filter(([name]) => name in options);
  return (
    fields.length > 0 && (
      <Card title={`Options of ${target}`}>
        <Facts
          facts={fields.map(([name, field]) => [
            titleOf(name, field),
            options[name] === null ? "default" : showValue(options[name], name),
          ])}
        />
      </Card>
    )
  );
}
