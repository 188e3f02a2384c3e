// A JupyterLab extension that colours %%cuda cells as C++. It needs no build step.
(() => {
  const isCuda = (state) => /^%%cuda(\s|$)/.test(state.doc.line(1).text);

  function plugin(editors, { Compartment, EditorState, Prec }) {
    async function activate(app, extensions, languages) {
      const cpp = (await languages.getLanguage("text/x-c++src")).support;
      // Of an editor's languages the first counts, so C++ goes ahead of the notebook's Python.
      const languageFor = (cuda) => (cuda ? Prec.highest(cpp) : []);

      function factory({ model }) {
        const slot = new Compartment();
        const follow = EditorState.transactionExtender.of(({ state, startState }) => {
          const changed = isCuda(state) !== isCuda(startState);
          return changed ? { effects: slot.reconfigure(languageFor(isCuda(state))) } : null;
        });
        const start = EditorState.create({ doc: model.sharedModel.getSource() });
        const extension = [slot.of(languageFor(isCuda(start))), follow];
        return editors.EditorExtensionRegistry.createImmutableExtension(extension);
      }
      extensions.addExtension({ name: "trtkit-cuda", factory });
    }
    const requires = [editors.IEditorExtensionRegistry, editors.IEditorLanguageRegistry];
    return { id: "trtkit-cuda:colours", autoStart: true, requires, activate };
  }

  // JupyterLab loads an extension as a container, and hands it the modules that it shares.
  let shared;
  async function borrow(name) {
    const versions = Object.values(shared[name]);
    const chosen = versions.find((each) => each.loaded) ?? versions[0];
    return (await chosen.get())();
  }
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["trtkit-cuda"] = {
    init: (scope) => (shared = scope),
    async get() {
      const editors = await borrow("@jupyterlab/codemirror");
      const state = await borrow("@codemirror/state");
      return () => ({ __esModule: true, default: plugin(editors, state) });
    },
  };
})();
