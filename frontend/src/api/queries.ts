import { keepPreviousData, type QueryClient, queryOptions } from "@tanstack/react-query";
import * as api from "./generated";
import { everyPage } from "./paging";

export const PAGE_SIZE = 20;
// The event stream brings changes sooner. This is for a proxy that holds it back.
const POLL_MS = 2500;
// A generation's text grows without an event for everyone.
const TEXT_POLL_MS = 200;
// The most lines of a log that the server gives at once.
const LOG_PAGE = 1000;
export const MOST_SOURCE_BYTES = 2 * 2 ** 20;

export type Job = Pick<api.JobItem, "status" | "stage"> & {
  cancel_requested?: boolean;
  /** False if it imports its model with other options than the model has now. */
  current?: boolean;
};

export const isActive = (job: Job) => job.status === "queued" || job.status === "running";

/** Where a link downloads from. The session's cookie goes with it. */
export const download = (path: string) => `/api/v1${path}`;

const paging = (page: number) => ({ limit: PAGE_SIZE, offset: (page - 1) * PAGE_SIZE });

/** `jobsIn` gives the jobs in an answer: while one is under way, the answer is asked for again and again. */
function ask<Data>(key: unknown[], call: () => Promise<{ data: Data }>, jobsIn?: (data: Data) => Job[]) {
  return queryOptions({
    queryKey: key,
    queryFn: async () => (await call()).data,
    refetchInterval: ({ state }) => Boolean(state.data && jobsIn?.(state.data).some(isActive)) && POLL_MS,
  });
}

const list = <Item extends Job>(
  key: unknown[],
  call: () => Promise<{ data: { items: Item[]; total: number } }>,
) => ask(key, call, (page) => page.items);

/** An answer that may be megabytes long, and changes only with the job whose id is second in its key. */
function lasting<Data>(key: unknown[], call: () => Promise<{ data: Data }>, jobsIn?: (data: Data) => Job[]) {
  return queryOptions({ ...ask(key, call, jobsIn), staleTime: Infinity, meta: { lasting: true } });
}

const job = <Item extends Job>(key: unknown[], call: () => Promise<{ data: Item }>) =>
  lasting(key, call, (item) => [item]);

const asText = async (answer: Promise<{ data: Blob }>) => ({ data: await (await answer).data.text() });

/** Asks again for all that may have changed along with some jobs. */
export function refresh(cache: QueryClient, changed: Set<unknown>) {
  return cache.invalidateQueries({
    predicate: ({ meta, queryKey, state }) => {
      const status = (state.data as Partial<Job> | undefined)?.status ?? "succeeded";
      return !meta?.lasting || changed.has(queryKey[1]) || status !== "succeeded";
    },
  });
}

/** Asks again for all that an edit or a deletion in some projects may have changed. */
export function refreshEdited(cache: QueryClient, inProject: (id: unknown) => boolean) {
  return cache.invalidateQueries({
    predicate: ({ meta, queryKey, state }) =>
      !meta?.lasting ||
      (["model", "build"].includes(queryKey[0] as string) &&
        inProject((state.data as api.JobItem | undefined)?.project_id)),
  });
}

/** For a page that has missed events. A model's graphs change when it is imported again. */
export const refreshAll = (cache: QueryClient) =>
  Promise.all([refreshEdited(cache, () => true), cache.invalidateQueries({ queryKey: ["graphs"] })]);

export const targetsQuery = lasting(["targets", null], () => api.listTargets());
export const examplesQuery = lasting(["examples", null], () => api.listExamples());
export const optionSchemasQuery = lasting(["option schemas", null], () => api.getOptionSchemas());
export const hardwareQuery = (name: string) =>
  lasting(["hardware", name], () => api.getHardware({ path: { name } }));
export const targetSchemasQuery = (name: string) =>
  lasting(["target schemas", name], () => api.getTargetSchemas({ path: { name } }));

export const usersQuery = ask(["users"], () => everyPage((query) => api.listUsers({ query })));
export const tokensQuery = ask(["tokens"], () => everyPage((query) => api.listTokens({ query })));
export const projectsQuery = ask(["projects"], () => everyPage((query) => api.listProjects({ query })));
export const userTokensQuery = (user_id: string) =>
  ask(["tokens", user_id], () => everyPage((query) => api.listUserTokens({ path: { user_id }, query })));
export const projectQuery = (project_id: string) =>
  ask(["project", project_id], () => api.getProject({ path: { project_id } }));
export const membersQuery = (project_id: string) =>
  ask(["members", project_id], () => api.listMembers({ path: { project_id } }));
export const searchQuery = (q: string, most: number) =>
  queryOptions({
    ...ask(["search", q, most], () =>
      everyPage(async (page) => {
        const { data, response } = await api.search({ query: { q, ...page } });
        return { data: { items: data, total: Number(response.headers.get("X-Total-Count")) } };
      }, most),
    ),
    placeholderData: keepPreviousData,
  });

export const modelsQuery = (project_id: string, q = "", page = 1) =>
  queryOptions({
    ...list(["models", project_id, q, page], () =>
      api.listModels({ query: { project_id, q: q || undefined, latest: true, ...paging(page) } }),
    ),
    placeholderData: keepPreviousData,
  });
export const everyModelQuery = (project_id: string) =>
  list(["every model", project_id], () =>
    everyPage((page) => api.listModels({ query: { project_id, latest: true, ...page } })),
  );
export const modelQuery = (model_id: string) =>
  job(["model", model_id], () => api.getModel({ path: { model_id } }));
/** Without its report, whose graph may take megabytes. */
export const modelItemQuery = (model_id: string) =>
  job(["model", model_id, "item"], () => api.getModel({ path: { model_id }, query: { report: false } }));
export const graphsQuery = (model_id: string, part: "file" | "compiled") =>
  lasting(["graphs", model_id, part], () => api.getModelGraphs({ path: { model_id }, query: { part } }));
export const versionsQuery = (series_id: string) =>
  list(["versions", series_id], () => everyPage((page) => api.listModels({ query: { series_id, ...page } })));
export const historyQuery = (model_id: string) =>
  ask(["history", model_id], () => api.getModelHistory({ path: { model_id } }));
/** The newest version of a model, or nothing once the model is deleted. */
export const newestVersionQuery = (project_id: string, series_id: string) =>
  ask(["newest version", project_id, series_id], () =>
    api.listModels({ query: { project_id, series_id, latest: true } }),
  );
export const conversionsQuery = (model_id: string) =>
  list(["conversions", model_id], () =>
    everyPage((page) => api.listConversions({ query: { model_id, ...page } })),
  );
export const datasetsQuery = (project_id: string) =>
  list(["datasets", project_id], () =>
    everyPage((page) => api.listDatasets({ query: { project_id, ...page } })),
  );

/** Asked once each time that it is shown, and so not again after the deletion that it warns of. */
export const datasetUsesQuery = (dataset_id: string) =>
  queryOptions({
    ...lasting(["data set uses", dataset_id], () => api.getDatasetUses({ path: { dataset_id } })),
    gcTime: 0,
  });

export const machinesQuery = (project_id: string) =>
  ask(["machines", project_id], () =>
    everyPage((page) => api.listMachines({ query: { project_id, ...page } })),
  );
export const machineQuery = (machine_id: string) =>
  lasting(["machine", machine_id], () => api.getMachine({ path: { machine_id } }));

/** No event tells of a device that comes or goes. */
const polled = <Data>(key: unknown[], call: () => Promise<{ data: Data }>) =>
  queryOptions({ ...ask(key, call), refetchInterval: POLL_MS });

export const devicesQuery = (project_id: string) =>
  polled(["devices", project_id], () => api.listDevices({ query: { project_id } }));
export const buildDevicesQuery = (build_id: string) =>
  polled(["build's devices", build_id], () => api.listBuildDevices({ path: { build_id } }));
export const fitDevicesQuery = (fit_id: string) =>
  ask(
    ["fit's devices", fit_id],
    () => api.listFitDevices({ path: { fit_id } }),
    (rows) => rows.flatMap(({ run }) => run ?? []),
  );

export const comparisonsQuery = (model_id: string) =>
  ask(
    ["comparisons", model_id],
    () => everyPage((page) => api.listComparisons({ query: { model_id, ...page } })),
    (page) => page.items.flatMap((comparison) => comparison.rows),
  );
export type StatedBudget = NonNullable<api.ReadLimitsData["query"]>;
export const budgetsQuery = (project_id: string) =>
  ask(["budgets", project_id], () => api.listBudgets({ path: { project_id } }));
/** The answer holds what was asked, since the last one shows while the next is on its way. */
export const limitsQuery = (project_id: string, stated: StatedBudget) =>
  queryOptions({
    ...ask(["limits", project_id, stated], async () => {
      const { data } = await api.readLimits({ path: { project_id }, query: stated });
      return { data: { ...data, stated } };
    }),
    placeholderData: keepPreviousData,
  });
/** The rows are in the key, so that a verdict follows their figures. */
export const verdictQuery = ({ id, rows }: api.ComparisonItem, query: StatedBudget | undefined) =>
  queryOptions({
    ...ask(["verdict", id, query, rows], () => api.judgeComparison({ path: { comparison_id: id }, query })),
    placeholderData: keepPreviousData,
    enabled: query !== undefined,
  });
export const fitsQuery = (model_id: string) =>
  list(["fits", model_id], () => everyPage((page) => api.listFits({ query: { model_id, ...page } })));
export const fitQuery = (fit_id: string) => job(["fit", fit_id], () => api.getFit({ path: { fit_id } }));
export const supportsQuery = (model_id: string) =>
  list(["supports", model_id], () => everyPage((page) => api.listSupports({ query: { model_id, ...page } })));
export const supportQuery = (support_id: string) =>
  job(["support", support_id], () => api.getSupport({ path: { support_id } }));
export const sweepsQuery = (model_id: string) =>
  list(["sweeps", model_id], () => everyPage((page) => api.listSweeps({ query: { model_id, ...page } })));
export const sweepQuery = (sweep_id: string) =>
  job(["sweep", sweep_id], () => api.getSweep({ path: { sweep_id } }));

export const buildsQuery = (model_id: string, page = 1) =>
  list(["builds", model_id, page], () => api.listBuilds({ query: { model_id, ...paging(page) } }));
export const tunedBuildsQuery = (model_id: string) =>
  ask(["tuned builds", model_id], async () => {
    const { data } = await everyPage((page) =>
      api.listBuilds({ query: { model_id, status: "succeeded", ...page } }),
    );
    return { data: data.items.filter(({ options }) => options.tune) };
  });
export const goodBuildsQuery = (model_id: string, most: number) =>
  queryOptions({
    ...list(["good builds", model_id, most], () =>
      everyPage((page) => api.listBuilds({ query: { model_id, status: "succeeded", ...page } }), most),
    ),
    placeholderData: keepPreviousData,
  });
export const buildQuery = (build_id: string) =>
  job(["build", build_id], () => api.getBuild({ path: { build_id } }));
export const figuresQuery = (build_id: string) =>
  ask(
    ["figures", build_id],
    () => api.getBuildFigures({ path: { build_id } }),
    (figures) => [figures],
  );
export const commandsQuery = (build_id: string) =>
  ask(["commands", build_id], () => api.getBuildCommands({ path: { build_id } }));
export const differenceQuery = (build_id: string, other_build_id: string) =>
  ask(["difference", build_id, other_build_id], () =>
    api.getDifference({ path: { build_id, other_build_id } }),
  );
export const filesQuery = (build_id: string) =>
  lasting(["files", build_id], () => api.listBundleFiles({ path: { build_id } }));
export const sourceMapQuery = (build_id: string) =>
  lasting(["source map", build_id], () => api.getSourceMap({ path: { build_id } }));
export const fileQuery = (build_id: string, name: string) =>
  lasting(["file", build_id, name], () =>
    asText(
      api.getBundleFile({ path: { build_id, name }, query: { limit: MOST_SOURCE_BYTES }, parseAs: "blob" }),
    ),
  );

export const runsQuery = (build_id: string, page = 1) =>
  list(["runs", build_id, page], () => api.listRuns({ query: { build_id, ...paging(page) } }));
export const runQuery = (run_id: string) => job(["run", run_id], () => api.getRun({ path: { run_id } }));
export const rooflineQuery = (run_id: string) =>
  lasting(["roofline", run_id], () => api.getRoofline({ path: { run_id } }));
export const trialSampleQuery = (build_id: string) =>
  lasting(["trial sample", build_id], () => api.getTrialSample({ path: { build_id } }));
export const trialQuery = (trial_id: string) =>
  job(["trial", trial_id], () => api.getTrial({ path: { trial_id } }));
export const generationQuery = (generation_id: string) =>
  queryOptions({
    ...job(["generation", generation_id], () => api.getGeneration({ path: { generation_id } })),
    refetchInterval: ({ state }) => Boolean(state.data && isActive(state.data)) && TEXT_POLL_MS,
  });
export const ecosystemsQuery = (build_id: string) =>
  ask(["ecosystems", build_id], () => api.listEcosystems({ path: { build_id } }));
export const packageQuery = (package_id: string) =>
  job(["package", package_id], () => api.getPackage({ path: { package_id } }));
export const fpgasQuery = (build_id: string) =>
  lasting(["fpgas", build_id], () => api.getFpgas({ path: { build_id } }));
export const synthesesQuery = (build_id: string) =>
  list(["syntheses", build_id], () =>
    everyPage((page) => api.listSyntheses({ query: { build_id, ...page } })),
  );
export const synthesisQuery = (synthesis_id: string) =>
  job(["synthesis", synthesis_id], () => api.getSynthesis({ path: { synthesis_id } }));
export const logQuery = (job_id: string) =>
  ask(["log", job_id], async () => {
    const lines: api.LogItem[] = [];
    for (;;) {
      const { data } = await api.getJobLog({ path: { job_id }, query: { after: lines.at(-1)?.number } });
      lines.push(...data);
      if (data.length < LOG_PAGE) return { data: lines };
    }
  });

export const modelTextQuery = (model_id: string) =>
  lasting(["model text", model_id], () => asText(api.downloadModel({ path: { model_id }, parseAs: "blob" })));

/** These two change nothing on the server. The last answer shows while the next is on its way. */
export const nnlQuery = (source: string, options: api.ImportOptions) =>
  queryOptions({
    ...lasting(["nnl", source, options], () => api.checkNnl({ body: { source, options } })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
export const hardwareCheckQuery = (name: string, body: Record<string, unknown>) =>
  queryOptions({
    ...lasting(["hardware check", name, body], () => api.checkHardware({ path: { name }, body })),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
