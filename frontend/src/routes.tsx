import type { RouteObject } from "react-router";
import { AccountPage } from "./access/AccountPage";
import { UnownedWork } from "./access/UnownedWork";
import { UsersPage } from "./access/UsersPage";
import { BuildDifference } from "./benchmarks/BuildDifference";
import { BuildLayers } from "./benchmarks/BuildLayers";
import { BuildGraph } from "./builds/BuildGraph";
import { BuildList } from "./builds/BuildList";
import { BuildOverview } from "./builds/BuildOverview";
import { BuildPage } from "./builds/BuildPage";
import { BuildRuns } from "./builds/BuildRuns";
import { ModelCompare } from "./compare/ModelCompare";
import { ModelSupport } from "./compare/ModelSupport";
import { DataPage } from "./data/DataPage";
import { DesignPage } from "./design/DesignPage";
import { DevicesPage } from "./devices/DevicesPage";
import { ModelFit } from "./fit/ModelFit";
import { HardwarePage } from "./hardware/HardwarePage";
import { BuildMemory } from "./memory/BuildMemory";
import { ModelGraph } from "./models/ModelGraph";
import { ModelOverview } from "./models/ModelOverview";
import { ModelPage, WithReport } from "./models/ModelPage";
import { ModelsPage } from "./models/ModelsPage";
import { ModelVersions } from "./models/ModelVersions";
import { Home, InProject } from "./projects/Home";
import { SettingsPage } from "./projects/SettingsPage";
import { Crash, NotFound } from "./shell/Lost";
import { Shell } from "./shell/Shell";
import { BuildSource } from "./source/BuildSource";
import { BuildFpga } from "./targets/BuildFpga";
import { BuildKernels } from "./targets/BuildKernels";
import { BuildPlacement } from "./targets/BuildPlacement";
import { BuildProcessor } from "./targets/BuildProcessor";
import { BuildPacking } from "./trying/BuildPacking";
import { BuildQuantisation } from "./trying/BuildQuantisation";
import { BuildTrial } from "./trying/BuildTrial";

const pages: RouteObject[] = [
  { index: true, Component: Home },
  { path: "account", Component: AccountPage },
  { path: "users", Component: UsersPage },
  {
    path: "projects/:projectId",
    Component: InProject,
    children: [
      { index: true, Component: ModelsPage },
      { path: "data", Component: DataPage },
      {
        Component: UnownedWork,
        children: [
          { path: "design", Component: DesignPage },
          { path: "hardware/:target?", Component: HardwarePage },
        ],
      },
      { path: "devices", Component: DevicesPage },
      { path: "settings", Component: SettingsPage },
    ],
  },
  {
    path: "models/:modelId",
    Component: ModelPage,
    children: [
      { path: "graph", Component: ModelGraph },
      {
        Component: WithReport,
        children: [
          { index: true, Component: ModelOverview },
          { path: "compare", Component: ModelCompare },
          { path: "fit", Component: ModelFit },
          { path: "support", Component: ModelSupport },
          { path: "builds", Component: BuildList },
          { path: "versions", Component: ModelVersions },
        ],
      },
    ],
  },
  {
    path: "builds/:buildId",
    Component: BuildPage,
    children: [
      { index: true, Component: BuildOverview },
      { path: "graph", Component: BuildGraph },
      { path: "memory", Component: BuildMemory },
      { path: "benchmarks", Component: BuildLayers },
      { path: "placement", Component: BuildPlacement },
      { path: "kernels", Component: BuildKernels },
      { path: "processor", Component: BuildProcessor },
      { path: "fpga", Component: BuildFpga },
      { path: "quantisation", Component: BuildQuantisation },
      { path: "weights", Component: BuildPacking },
      { path: "source", Component: BuildSource },
      { path: "try", Component: BuildTrial },
      { path: "runs", Component: BuildRuns },
      { path: "difference", Component: BuildDifference },
    ],
  },
  { path: "*", Component: NotFound },
];

export const routes: RouteObject[] = [
  { Component: Shell, children: [{ ErrorBoundary: Crash, children: pages }] },
];
