// Starts Swagger UI at /docs, in place of its own script of this name. It lists the operations by
// their `x-order`, and follows the document's `links`, so that the examples work top to bottom.

/* global SwaggerUIBundle */

// @ts-expect-error: the page has loaded it as a plain script.
const ui = SwaggerUIBundle({
  dom_id: "#swagger-ui",
  // Relative, so that a proxy can mount the service under a prefix.
  url: new URL("../openapi.json", location.href).href,
  defaultModelsExpandDepth: 0,
  deepLinking: true,
  tryItOutEnabled: true,
  // The validator would send the document to a third party.
  validatorUrl: null,
  responseInterceptor: updateHoldEnd,
  operationsSorter: (/** @type {any} */ a, /** @type {any} */ b) =>
    a.getIn(["operation", "x-order"]) - b.getIn(["operation", "x-order"]),
  plugins: [{ statePlugins: { spec: { wrapActions: { setResponse: followLinks } } } }],
});

/** @param {(path: string, method: string, response: any) => unknown} setResponse */
function followLinks(setResponse) {
  return (/** @type {string} */ path, /** @type {string} */ method, /** @type {any} */ answer) => {
    const { responses } = ui.specSelectors.specJson().getIn(["paths", path, method]).toJS();
    for (const { operationId, parameters } of Object.values(
      responses[answer.status]?.links ?? {},
    )) {
      const steps = parameters.id.split("/").slice(1);
      const id = steps.reduce(
        (/** @type {any} */ part, /** @type {string} */ step) => part?.[step],
        answer.body,
      );
      const target = ui.specSelectors
        .operations()
        .toJS()
        .find((/** @type {any} */ it) => it.operation.operationId === operationId);
      if (id && target) ui.specActions.changeParam([target.path, target.method], "id", "path", id);
    }
    return setResponse(path, method, answer);
  };
}

/**
 * A hold can only be extended into the next two weeks, and the document's example is a fixed time.
 * @param {{url: string, text: string}} response
 */
function updateHoldEnd(response) {
  if (!response.url.endsWith("/openapi.json")) return response;
  const spec = JSON.parse(response.text);
  const { example } =
    spec.paths["/v1/orders/{id}/extend"].post.requestBody.content["application/json"];
  example.expires_at = new Date(Date.now() + 86_400_000).toISOString();
  return Object.assign(response, { text: JSON.stringify(spec) });
}
