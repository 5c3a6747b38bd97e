import { ChevronRight, Crosshair, X } from "lucide-react";
import { Fragment, type ReactNode } from "react";
import { Link, NavLink, useLocation } from "react-router";
import { ForEditors } from "../projects/current";
import { useChangeAddress, useParameter } from "../ui/address";
import { selecting, useSelectionSearch } from "../ui/selection";
import { firstPart, ShortNames } from "../ui/shortNames";
import { Name } from "../ui/Table";

export type Place = [label: string, path: string];

/** The top of a page that has no views. Its children are buttons. */
export function PageTitle({
  title,
  about,
  children,
}: {
  title: string;
  about: string;
  children?: ReactNode;
}) {
  return (
    <header className="page-header row">
      <title>{`${title} · Edgesmith`}</title>
      <div>
        <h1>{title}</h1>
        <p className="muted">{about}</p>
      </div>
      <div className="row push-right">{children}</div>
    </header>
  );
}

interface PageHeaderProps {
  trail: Place[];
  title: string;
  /** The button beside the title. */
  rename: ReactNode;
  tags: string[];
  tabs: Place[];
  /** Buttons. */
  children?: ReactNode;
}

/** The top of a model's or a build's page. Its links carry the selected node along. */
export function PageHeader({ trail, title, rename, tags, tabs, children }: PageHeaderProps) {
  const search = useSelectionSearch();
  return (
    <header className="page-header">
      <title>{[title, ...trail.slice(1).map(([label]) => label), "Edgesmith"].join(" · ")}</title>
      <div className="trail-row">
        <nav className="trail" aria-label="Breadcrumbs">
          {trail.map(([label, path], depth) => (
            <Fragment key={path}>
              <Link to={depth > 0 ? path + search : path}>{label}</Link>
              <ChevronRight aria-hidden />
            </Fragment>
          ))}
        </nav>
        <Selection />
      </div>
      <div className="row">
        <h1>{title}</h1>
        <ForEditors>{rename}</ForEditors>
        {tags.map((tag) => (
          <span key={tag} className="tag">
            {tag}
          </span>
        ))}
        <div className="row push-right">{children}</div>
      </div>
      <Tabs tabs={tabs} search={search} />
    </header>
  );
}

/** The open view's own tab keeps all that the address holds, such as a budget. */
export function Tabs({ tabs, search = "" }: { tabs: Place[]; search?: string }) {
  const here = useLocation();
  if (tabs.length === 0) return null;
  return (
    <nav className="tabs" aria-label="Views">
      {tabs.map(([label, path]) => (
        <NavLink key={path} to={path + (path === here.pathname ? here.search : search)} end>
          {label}
        </NavLink>
      ))}
    </nav>
  );
}

function Selection() {
  const [name] = useParameter("node");
  const change = useChangeAddress();
  if (name === null) return null;
  return (
    <div className="selection" role="group" aria-label="Selected node">
      <Crosshair aria-hidden />
      <ShortNames value={firstPart}>
        <Name>{name}</Name>
      </ShortNames>
      <button className="plain" aria-label="Clear the selection" onClick={() => change(selecting(undefined))}>
        <X aria-hidden />
      </button>
    </div>
  );
}
