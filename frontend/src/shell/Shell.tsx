import { useEffect, useState } from "react";
import { Outlet, ScrollRestoration } from "react-router";
import { SignIn } from "../access/SignIn";
import { useSession } from "../api/session";
import { CurrentProject, useAddressedProject } from "../projects/current";
import { Search } from "./Search";
import { TopBar } from "./TopBar";

export function Shell() {
  const { info, refusal } = useSession();
  if (info === undefined) return null;
  return info ? <Frame key={info.user.id} /> : <SignIn refusal={refusal} />;
}

function Frame() {
  const project = useAddressedProject();
  const [searching, setSearching] = useState(false);

  useEffect(() => {
    function onKeyDown(event: KeyboardEvent) {
      const typing = (event.target as Element).closest("input, select, textarea, [contenteditable], dialog");
      const everywhere = event.key === "k" && (event.ctrlKey || event.metaKey);
      if (!everywhere && (event.key !== "/" || typing)) return;
      event.preventDefault();
      const field = document.querySelector<HTMLElement>("main input[type=search]");
      if (field && !everywhere) field.focus();
      else setSearching(true);
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);

  return (
    <CurrentProject value={project}>
      <button className="skip" onClick={() => document.querySelector("main")!.focus()}>
        Skip to the content
      </button>
      <TopBar project={project} onSearch={() => setSearching(true)} />
      <main className="page" tabIndex={-1}>
        <Outlet />
      </main>
      {searching && <Search onClose={() => setSearching(false)} />}
      <ScrollRestoration />
    </CurrentProject>
  );
}
