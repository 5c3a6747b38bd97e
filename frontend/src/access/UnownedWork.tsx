import { useQuery } from "@tanstack/react-query";
import { FileQuestion } from "lucide-react";
import { useSyncExternalStore } from "react";
import { Outlet } from "react-router";
import { projectsQuery } from "../api/queries";
import { useUser } from "../api/session";
import { Empty } from "../ui/Messages";
import { subscribeToStorage, useStored } from "../ui/useStored";
import { adoptUnowned, hasUnownedWork, lastProjectId } from "./unowned";

/**
 * Asks once whose the unowned drafts and machines are, before the user can make any that would clash with them.
 * Only those are asked who could have had their project open.
 */
export function UnownedWork() {
  const user = useUser();
  const found = useSyncExternalStore(subscribeToStorage, hasUnownedWork);
  const [answered, setAnswered] = useStored("asked-about-unowned", false);
  const isMember = useQuery(projectsQuery).data?.items.some(({ id }) => id === lastProjectId());
  if (!found || answered || !(user.admin || isMember)) return <Outlet />;

  function take() {
    adoptUnowned(user.id);
    setAnswered(true);
  }

  return (
    <Empty icon={FileQuestion} title="Are the drafts in this browser yours?" heading>
      <p>
        It holds NNL drafts or saved hardware from before Edgesmith kept them for each user. If they are
        somebody else's, they stay hidden until that user signs in here.
      </p>
      <div className="row">
        <button onClick={() => setAnswered(true)}>They are not mine</button>
        <button className="primary" onClick={take}>
          They are mine
        </button>
      </div>
    </Empty>
  );
}
