import "@fontsource-variable/inter/wght.css";
import "@fontsource-variable/jetbrains-mono/wght.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/content.css";
import "./styles/tables.css";
import "./styles/charts.css";
import "./styles/code.css";
import "./styles/graph.css";
import "./styles/forms.css";
import "./styles/pages.css";
import "./styles/trial.css";
import "./styles/phone.css";

import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { createBrowserRouter } from "react-router";
import { RouterProvider } from "react-router/dom";
import { leaveOnChangeOfUser } from "./access/departure";
import { adoptIfOwn } from "./access/unowned";
import { connect } from "./api/connect";
import { currentSession, isResumed, onSessionChange, openSession } from "./api/session";
import { routes } from "./routes";
import { followAppearance } from "./ui/theme";

const cache = connect();
followAppearance();
onSessionChange(() => {
  const user = currentSession()?.user;
  if (user) adoptIfOwn(user.id, isResumed());
});
onSessionChange(leaveOnChangeOfUser(() => void router.navigate("/", { replace: true })));
openSession();
// After the session, which takes a sign-in link's token out of the address.
const router = createBrowserRouter(routes);
addEventListener("hashchange", openSession);

// A file that misses the drop zone must not take the studio's place in the tab.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => event.preventDefault());

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <QueryClientProvider client={cache}>
      <RouterProvider router={router} />
    </QueryClientProvider>
  </StrictMode>,
);
