/** Works through the items in order, so many at a time. After a failure, no more are begun. */
export async function eachAtOnce<Item>(
  items: Item[],
  most: number,
  work: (item: Item) => Promise<void>,
): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < items.length) await work(items[next++] as Item);
  };
  await Promise.all(items.slice(0, most).map(worker)).finally(() => {
    next = items.length;
  });
}
