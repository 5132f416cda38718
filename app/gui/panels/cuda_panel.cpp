// The emitted CUDA beside its PTX or SASS.

#include <QtWidgets>

#include "app/gui/panels/code_pane.h"
#include "app/gui/panels/panels.h"
#include "core/system/files.h"

namespace tilescope::gui {
namespace {

class CudaPanel : public Panel {
public:
    explicit CudaPanel(Workspace& workspace) : Panel(workspace) {
        m_form->setObjectName("assembly form");
        m_form->addTab("PTX");
        m_form->addTab("SASS");
        m_undo = makeButton("Undo edit", "Go back to the emitted CUDA", [this] { m_workspace.dropEdits(); });
        m_compare = makeToggle("Diff with pinned", "Compare with the CUDA of the pinned build", false,
                               [this](bool) { refresh(); });
        QWidget* cudaTools =
            makeRow({m_title, m_compare, makeButton("Find", "Ctrl+F", [this] { m_cuda->openFindBar(); }),
                     makeButton("Edit", "Change the CUDA, and verify that on a GPU", [this] { edit(); }), m_undo,
                     makeButton("Save…", "Write the CUDA to a file", [this] { save(); })});
        QWidget* assemblyTools = makeRow({m_form, m_resources});
        for (QWidget* tools : {cudaTools, assemblyTools}) {
            tools->setFixedHeight(m_form->sizeHint().height() + 10);
        }
        m_resources->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
        QSplitter* sides = makeSplitter(Qt::Horizontal, {{makeColumn({cudaTools, m_cuda}, m_cuda), 3},
                                                         {makeColumn({assemblyTools, m_assembly}, m_assembly), 2}});
        makeColumn({sides}, sides, this);
        setFocusProxy(m_cuda);

        connect(m_form, &QTabBar::currentChanged, this, [this] {
            showAssembly(false);
            lightAssembly(true);
        });
        connect(&m_workspace, &Workspace::assemblyChanged, this, [this] {
            showAssembly(true);
            lightAssembly(true);
        });
        connect(&m_workspace, &Workspace::baselinesChanged, this, &CudaPanel::refresh);
        connect(&m_cuda->view(), &CodeView::picked, this,
                [this](const Listing* listing, int line, const std::string& word) {
                    if (listing == m_listing.get()) {
                        pick(*listing, line, word, line + 1, m_cuda);
                    }
                });
        connect(&m_assembly->view(), &CodeView::picked, this, [this](const Listing* listing, int line) {
            pick(*listing, line, {}, m_shownAssembly->cudaLines[line], m_assembly);
        });
    }

private:
    void showBuild() override {
        const auto& edited = m_workspace.editedCuda();
        const BuildRef& pinned = m_workspace.pinnedBuild();
        const ListingRef emitted = build() ? build()->cuda : nullptr;
        const bool first = !m_listing;
        m_listing = edited ? std::make_shared<const Listing>(listingOf(*edited)) : emitted;
        m_undo->setVisible(edited.has_value());
        m_compare->setVisible(pinned && pinned->cuda && m_listing);
        m_title->setText(
            build() ? qformat("CUDA for {}{}", targetOf(build()->compiled.source().arch).name, edited ? ", edited" : "")
                    : "CUDA");
        m_cuda->view().setPlaceholder(build() ? "There is no CUDA, since the kernel did not compile." : "");
        m_cuda->view().setCode({.after = m_listing, .syntax = Syntax::Cuda}, true);
        if (first && m_listing) {
            m_cuda->view().scrollToTop(kernelLine());
        }
        m_workspace.jobs().cancel("cuda diff");
        if (m_compare->isChecked() && !m_compare->isHidden()) {
            compareWith(pinned->cuda);
        }
        showAssembly(true);
    }

    /// The helpers come first in the file, but the reader wants the kernel.
    int kernelLine() const {
        const auto isKernel = [](const std::string& line) { return line.find("__global__") != std::string::npos; };
        const auto found = std::ranges::find_if(m_listing->lines, isKernel);
        return found == m_listing->lines.end() ? 0 : static_cast<int>(found - m_listing->lines.begin());
    }

    void compareWith(const ListingRef& before) {
        m_workspace.jobs().restart(
            "cuda diff",
            [before, after = m_listing](const JobContext&) { return compare(before, after, Syntax::Cuda); },
            [this](Code code) {
                m_cuda->view().setUnified(true);
                m_cuda->view().setCode(std::move(code));
                showFocus(false);
            });
    }

    void showAssembly(bool keepPosition) {
        const AssemblyRef& assembly = m_workspace.assembly();
        const bool wantsSass = m_form->currentIndex() == 1;
        m_shownAssembly = nullptr;
        if (assembly && (!wantsSass || assembly->sass)) {
            m_shownAssembly = {assembly, wantsSass ? &*assembly->sass : &assembly->ptx};
        }
        const ListingRef listing = m_shownAssembly ? ListingRef(assembly, &m_shownAssembly->listing) : nullptr;
        m_assembly->view().setCode({.after = listing, .syntax = Syntax::Assembly}, keepPosition);
        m_assembly->view().setPlaceholder(assembly ? "SASS needs nvdisasm, which comes with the CUDA toolkit."
                                          : m_workspace.jobs().isRunning(tags::assemble)
                                              ? "Assembling…"
                                              : qs(m_workspace.whyNoAssembly()));
        int registers = 0;
        int spilled = 0;
        for (std::size_t i = 0; assembly && i < assembly->binary.kernels.size(); ++i) {
            registers = std::max(registers, assembly->binary.kernels[i].registers);
            spilled += assembly->binary.kernels[i].spillStoreBytes;
        }
        m_resources->setText(
            assembly ? qformat("{} registers, {} spilled", registers, spilled ? describeBytes(spilled) : "none") : "");
    }

    void showFocus(bool reveal) override {
        const auto isLit = [&](const Listing& listing, int line) {
            return &listing == m_listing.get() &&
                   (m_selection.lights(listing.origins[line]) || line + 1 == focus().cudaLine);
        };
        m_cuda->view().light(isLit, focus().buffer);
        if (reveal) {
            m_cuda->view().revealLit();
        }
        lightAssembly(reveal);
    }

    void lightAssembly(bool reveal) {
        const auto isLit = [&](const Listing& listing, int line) {
            return focus().cudaLine != 0 ? m_shownAssembly->cudaLines[line] == focus().cudaLine
                                         : m_selection.lights(listing.origins[line]);
        };
        m_assembly->view().light(isLit, {});
        if (reveal) {
            m_assembly->view().revealLit();
        }
    }

    void pick(const Listing& listing, int line, const std::string& word, int cudaLine, const CodePane* pane) {
        Focus picked = focusOn(*build(), listing, line, word);
        picked.cudaLine = cudaLine;
        select(std::move(picked));
        (pane == m_cuda ? m_assembly : m_cuda)->view().revealLit();
    }

    void edit() {
        if (m_listing) {
            m_cuda->edit(qs(m_listing->text()), "Verify will run this text on the GPU.",
                         [this](std::string text) { apply(std::move(text)); });
        }
    }

    void apply(std::string text) {
        if (!build() || !build()->cuda) {
            return m_cuda->reject({.message = "The kernel no longer compiles, so there is no CUDA to replace."});
        }
        m_cuda->stopEditing();
        m_workspace.editCuda(std::move(text));
    }

    void save() {
        if (m_listing) {
            askToWrite(this, "Save the CUDA", qs(build()->compiled.source().name + ".cu"), "CUDA (*.cu)",
                       [text = m_listing->text()](const QString& path) { writeFile(path.toStdString(), text); });
        }
    }

    QLabel* m_title = makeLabel();
    QToolButton* m_undo = nullptr;
    QToolButton* m_compare = nullptr;
    QTabBar* m_form = new QTabBar;
    QLabel* m_resources = makeLabel({}, true);
    CodePane* m_cuda = new CodePane("cuda", Syntax::Cuda);
    CodePane* m_assembly = new CodePane("assembly", Syntax::Assembly);
    ListingRef m_listing;
    std::shared_ptr<const AssemblyListing> m_shownAssembly;
};

}  // namespace

Panel* makeCudaPanel(Workspace& workspace) {
    return new CudaPanel(workspace);
}

}  // namespace tilescope::gui
