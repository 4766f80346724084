// Trades the token for a session cookie, which pictures, clips and the event feed can carry.
const form = document.querySelector("form");
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const notice = form.querySelector(".notice");
  try {
    const headers = { Authorization: `Bearer ${form.token.value.trim()}` };
    const response = await fetch("/api/v1/session", { method: "POST", headers });
    if (response.ok) return location.reload();
    notice.textContent = response.status === 401 ? "That is not the token." : (await response.json()).detail;
  } catch (error) {
    notice.textContent = error.message;
  }
  notice.hidden = false;
});
