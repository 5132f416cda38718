// A form for the arguments of one of the file's kernel factories.

#include <QtWidgets>

#include "app/gui/panels/panels.h"

namespace tilescope::gui {
namespace {

class ParametersPanel : public Panel {
public:
    explicit ParametersPanel(Workspace& workspace) : Panel(workspace) {
        m_factories->setObjectName("factory");
        m_factories->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        m_factories->setMinimumContentsLength(16);
        m_factories->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
        m_reset = makeButton("As written", "Run the script as it is, with its own arguments",
                             [this] { m_workspace.setFactory({}, {}); });
        m_tools = makeRow({m_factories,
                           makeButton("Build", "Call the factory with these arguments (Enter)", [this] { apply(); }),
                           m_reset});
        m_scroller->setWidgetResizable(true);
        m_scroller->setFrameShape(QFrame::NoFrame);
        makeColumn({m_tools, m_scroller}, m_scroller, this);

        connect(m_factories, &QComboBox::activated, this, &ParametersPanel::showForm);
        connect(&m_workspace, &Workspace::kernelsChanged, this, &ParametersPanel::refresh);
    }

private:
    void showBuild() override {
        const std::string& called = m_workspace.request().factory;
        const QString chosen = called.empty() || m_factories->hasFocus() ? m_factories->currentText() : qs(called);
        m_factories->clear();
        for (const Factory& factory : m_workspace.factories()) {
            m_factories->addItem(qs(factory.name));
        }
        m_factories->setCurrentIndex(std::max(0, m_factories->findText(chosen)));
        m_tools->setVisible(m_factories->count() > 0);
        m_reset->setEnabled(!called.empty());
        showForm();
    }

    std::vector<Factory::Parameter> parameters() const {
        if (m_factories->currentIndex() < 0) {
            return {};
        }
        Factory factory = m_workspace.factories()[m_factories->currentIndex()];
        for (const auto& [name, value] : m_workspace.request().arguments) {
            const auto given = std::ranges::find(factory.parameters, name, &Factory::Parameter::name);
            if (given != factory.parameters.end() && m_workspace.request().factory == factory.name) {
                given->value = value;
            }
        }
        return factory.parameters;
    }

    /// Fields are kept while their names stay, so that a new build takes away neither the cursor nor half-typed text.
    void showForm() {
        const std::vector<Factory::Parameter> wanted = parameters();
        const auto nameOfField = [](const QLineEdit* field) { return field->objectName().toStdString(); };
        if (wanted.empty() || !std::ranges::equal(wanted, m_fields, {}, &Factory::Parameter::name, nameOfField)) {
            makeFields(wanted);
        }
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            if (!m_fields[i]->isModified()) {
                m_fields[i]->setText(qs(wanted[i].value));
            }
        }
    }

    void makeFields(const std::vector<Factory::Parameter>& wanted) {
        auto* form = new QWidget;
        auto* rows = new QFormLayout(form);
        m_fields.clear();
        for (const Factory::Parameter& parameter : wanted) {
            auto* field = m_fields.emplace_back(new QLineEdit);
            field->setObjectName(qs(parameter.name));
            field->setPlaceholderText("a Python expression");
            connect(field, &QLineEdit::returnPressed, this, &ParametersPanel::apply);
            rows->addRow(qs(parameter.name), field);
        }
        if (m_factories->count() == 0) {
            rows->addRow(makeLabel("This file has no function that makes a kernel.", true));
        }
        m_scroller->setWidget(form);
    }

    void apply() {
        std::vector<std::pair<std::string, std::string>> arguments;
        for (QLineEdit* field : m_fields) {
            field->setModified(false);
            if (!field->text().trimmed().isEmpty()) {
                arguments.emplace_back(field->objectName().toStdString(), field->text().trimmed().toStdString());
            }
        }
        m_workspace.setFactory(m_factories->currentText().toStdString(), std::move(arguments));
    }

    QComboBox* m_factories = new QComboBox;
    QToolButton* m_reset = nullptr;
    QWidget* m_tools = nullptr;
    QScrollArea* m_scroller = new QScrollArea;
    std::vector<QLineEdit*> m_fields;
};

}  // namespace

Panel* makeParametersPanel(Workspace& workspace) {
    return new ParametersPanel(workspace);
}

}  // namespace tilescope::gui
