import { useQuery } from "@tanstack/react-query";
import { createContext, type ReactNode, use, useEffect } from "react";
import { useParams } from "react-router";
import type { ProjectItem } from "../api/generated";
import { buildQuery, modelQuery, projectQuery, projectsQuery } from "../api/queries";
import { useStored } from "../ui/useStored";

export const CurrentProject = createContext<ProjectItem | undefined>(undefined);

/** For the pages of a project, a model or a build, which only show once it is known. */
export const useProject = () => use(CurrentProject)!;
export const useCanEdit = () => use(CurrentProject)?.role === "editor";

/** Hides the controls that the server would refuse to a viewer. */
export function ForEditors({ children }: { children: ReactNode }) {
  return useCanEdit() && children;
}

/** The project that the address points into, or else the one last seen. */
export function useAddressedProject(): ProjectItem | undefined {
  const { projectId, modelId = "", buildId = "" } = useParams();
  const model = useQuery({ ...modelQuery(modelId), enabled: modelId !== "" }).data;
  const build = useQuery({ ...buildQuery(buildId), enabled: buildId !== "" }).data;
  const projects = useQuery(projectsQuery).data?.items;
  const [lastId, setLastId] = useStored("project", "");
  const id = projectId ?? (model ?? build)?.project_id;
  const listed = projects?.find((project) => project.id === (id ?? lastId));
  // The list may be older than the project, and this query says why one cannot be opened.
  const unlisted = useQuery({ ...projectQuery(id ?? ""), enabled: Boolean(id && projects && !listed) }).data;

  useEffect(() => void (id && setLastId(id)), [id, setLastId]);
  return id ? (listed ?? unlisted) : (listed ?? projects?.at(-1));
}
