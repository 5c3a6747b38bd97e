import { useQuery, useQueryClient } from "@tanstack/react-query";
import { createContext, type ReactNode, use, useEffect } from "react";
import { useNavigate, useParams } from "react-router";
import { isGone } from "../api/connect";
import type { ProjectItem } from "../api/generated";
import { buildQuery, modelItemQuery, projectQuery, projectsQuery } from "../api/queries";
import { useStored } from "../ui/useStored";

export const CurrentProject = createContext<ProjectItem | undefined>(undefined);

/** For the pages of a project, a model or a build, which only show once it is known. */
export const useProject = () => use(CurrentProject)!;
export const useCanEdit = () => use(CurrentProject)?.role === "editor";

/** Hides the controls that the server would refuse to a viewer. */
export function ForEditors({ children }: { children: ReactNode }) {
  return useCanEdit() && children;
}

/** Goes home from a project that the user has lost. The old list of projects would lead straight back to it. */
export function useLeaveProject() {
  const cache = useQueryClient();
  const navigate = useNavigate();
  return async () => {
    void cache.resetQueries({ queryKey: projectsQuery.queryKey });
    await navigate("/", { flushSync: true, replace: true });
  };
}

/** The project that the address points into, or else the one last seen. */
export function useAddressedProject(): ProjectItem | undefined {
  const { projectId, modelId = "", buildId = "" } = useParams();
  const model = useQuery({ ...modelItemQuery(modelId), enabled: modelId !== "" }).data;
  const build = useQuery({ ...buildQuery(buildId), enabled: buildId !== "" }).data;
  const projects = useQuery(projectsQuery).data?.items;
  const [lastId, setLastId] = useStored("project", "");
  const id = projectId ?? (model ?? build)?.project_id;
  const listed = projects?.find((project) => project.id === (id ?? lastId));
  // The list may be older than the project, and this query says why one cannot be opened.
  const unlisted = useQuery({ ...projectQuery(id ?? ""), enabled: Boolean(id && projects && !listed) });

  useEffect(() => void (id && setLastId(id)), [id, setLastId]);
  return id ? (listed ?? (isGone(unlisted.error) ? undefined : unlisted.data)) : (listed ?? projects?.at(-1));
}
