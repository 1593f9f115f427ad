// Answers with what it was asked.
module.exports = async ({ request }) => ({
  status: 200,
  body: { method: request.method, url: request.url, headers: request.headers },
});
