import { useQuery, useQueryClient } from "@tanstack/react-query";
import { Box, Database, Folder, Hammer } from "lucide-react";
import { type KeyboardEvent, useId, useState } from "react";
import { useNavigate } from "react-router";
import type { Hit } from "../api/generated";
import { LARGEST_PAGE } from "../api/paging";
import { searchQuery } from "../api/queries";
import { Dialog } from "../ui/Dialog";
import { exact } from "../ui/format";
import { Failure } from "../ui/Messages";
import { useSettled } from "../ui/useSettled";

const ICONS = { project: Folder, model: Box, dataset: Database, build: Hammer };

const pathOf = ({ kind, id, project_id }: Hit) =>
  kind === "dataset" ? `/projects/${project_id}/data?dataset=${id}` : `/${kind}s/${id}`;

/** Finds projects, models, data sets and builds by name. */
export function Search({ onClose }: { onClose: () => void }) {
  const [text, setText] = useState("");
  const [place, setPlace] = useState(0);
  const [most, setMost] = useState(LARGEST_PAGE);
  const typed = text.trim();
  const words = useSettled(typed, 150);
  const { data, error, isPlaceholderData } = useQuery({ ...searchQuery(words, most), enabled: words !== "" });
  const hits = (words && data?.items) || [];
  const cache = useQueryClient();
  const listId = useId();
  const navigate = useNavigate();

  function open(hit: Hit) {
    void navigate(pathOf(hit));
    onClose();
  }

  /** The list may still be that of an earlier text. If the search fails, the dialog's own query says so. */
  async function openChosen() {
    const isCurrent = words === typed && data && !isPlaceholderData;
    const found = isCurrent ? data : await cache.fetchQuery(searchQuery(typed, most)).catch(() => undefined);
    const hit = found?.items[isCurrent ? place : 0];
    if (hit) open(hit);
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || !typed || event.nativeEvent.isComposing) return;
    event.preventDefault();
    if (step === 0) return void openChosen();
    if (hits.length === 0) return;
    const next = (place + step + hits.length) % hits.length;
    setPlace(next);
    document.getElementById(listId + next)?.scrollIntoView({ block: "nearest" });
  }

  return (
    <Dialog title="Search" onClose={onClose}>
      <div className="palette">
        <input
          role="combobox"
          aria-label="Search"
          aria-controls={listId}
          aria-expanded={hits.length > 0}
          aria-activedescendant={hits[place] && listId + place}
          placeholder="A project, model, data set or build"
          maxLength={200}
          value={text}
          onChange={({ target }) => {
            setText(target.value);
            setPlace(0);
            setMost(LARGEST_PAGE);
          }}
          onKeyDown={onKeyDown}
        />
        <ul id={listId} role="listbox" aria-label="Results" hidden={hits.length === 0}>
          {hits.map((hit, index) => {
            const Icon = ICONS[hit.kind];
            return (
              <li
                key={hit.id}
                id={listId + index}
                role="option"
                aria-selected={index === place}
                onClick={() => open(hit)}
              >
                <Icon aria-hidden /> <span>{hit.title}</span> <small>{hit.detail}</small>
              </li>
            );
          })}
        </ul>
        {data && hits.length > 0 && data.total > hits.length && (
          <p className="row muted">
            {exact(hits.length)} of {exact(data.total)}
            <button className="small push-right" onClick={() => setMost(2 * most)}>
              Show more
            </button>
          </p>
        )}
        {hits.length > 0 && data?.total === hits.length && (
          <p className="muted">{exact(hits.length)} found</p>
        )}
        {words && data?.total === 0 && <p className="muted">Nothing has that name.</p>}
        {error && <Failure title="The search failed" message={error.message} />}
      </div>
    </Dialog>
  );
}
