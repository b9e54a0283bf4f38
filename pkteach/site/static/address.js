// If the site was built without --url, substitute its URL into the command that installs pkteach.
{
  const siteUrl = new URL(document.documentElement.dataset.content_root, location);
  const substituteSiteUrl = (text) => text.replaceAll("BOOK_ADDRESS/", siteUrl);
  for (const installCommand of document.querySelectorAll(".pk-install pre")) installCommand.textContent = substituteSiteUrl(installCommand.textContent);
  for (const link of document.querySelectorAll('a[href*="_sources/"]:is([href$=".ipynb"], [href$=".md"])'))
    link.onclick = async (event) => {
      event.preventDefault();
      const file = new Blob([substituteSiteUrl(await (await fetch(link.href)).text())], { type: "application/octet-stream" });
      const download = link.pathname.split("/").pop();
      Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
    };
}
