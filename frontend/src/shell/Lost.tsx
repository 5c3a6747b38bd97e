import { Compass } from "lucide-react";
import { Link, useRouteError } from "react-router";
import { Empty, Failure } from "../ui/Messages";

export function NotFound() {
  return (
    <Empty icon={Compass} title="There is no such page" heading>
      <Link to="/">Go to the models</Link>
    </Empty>
  );
}

/** A fault of the studio's own, or a page that an upgrade of the server has outdated. */
export function Crash() {
  return (
    <Failure title="The studio could not show this page" message={String(useRouteError())}>
      <button onClick={() => location.reload()}>Reload</button>
    </Failure>
  );
}
