/** The most rows that the server gives in one answer. */
export const LARGEST_PAGE = 200;

type Page<Item> = { data: { items: Item[]; total: number } };

/** A whole list, for a picker or a table that pages by itself. With `most`, the caller shows what `total` leaves. */
export async function everyPage<Item extends { id: string }>(
  call: (page: { limit: number; offset: number }) => Promise<Page<Item>>,
  most = Infinity,
): Promise<Page<Item>> {
  // A row that is added meanwhile pushes another onto two pages.
  const items = new Map<string, Item>();
  for (let offset = 0; ;) {
    const { data } = await call({ limit: LARGEST_PAGE, offset });
    for (const item of data.items) items.set(item.id, item);
    offset += data.items.length;
    if (data.items.length === 0 || offset >= Math.min(data.total, most))
      return { data: { items: [...items.values()], total: data.total } };
  }
}
