#include "app/gui/model/document.h"

#include <QtCore>

#include "app/session/load/script.h"
#include "core/system/files.h"

namespace tilescope::gui {
namespace {

constexpr int typingPauseMs = 600;
constexpr int diskPauseMs = 15;
constexpr int secondLookMs = 300;  // editors save in several steps, between which the file is empty or gone
constexpr auto byteOrderMark = "\xef\xbb\xbf";

/// What went wrong, or nothing. QSaveFile, and so QSettings, can miss that the disk is full.
QString write(const QString& path, const QByteArray& bytes) {
    try {
        QFileInfo(path).dir().mkpath(".");
        writeFile(path.toStdString(), bytes.toStdString());
        return {};
    } catch (const std::system_error& error) {
        return QString::fromStdString(error.code().message());
    }
}

QString draftFileOf(const QString& path) {
    const QString name = QCryptographicHash::hash(path.toUtf8(), QCryptographicHash::Sha1).toHex();
    return QFileInfo(QSettings().fileName()).dir().filePath("drafts/" + name + ".json");
}

QStringList draftOf(const QString& path) {
    QFile file(draftFileOf(path));
    return file.open(QIODevice::ReadOnly) ? QJsonDocument::fromJson(file.readAll()).toVariant().toStringList()
                                          : QStringList();
}

}  // namespace

Document::Document() {
    for (const auto& [timer, interval] :
         {std::pair{&m_typingPause, typingPauseMs}, {&m_diskPause, diskPauseMs}, {&m_secondLook, secondLookMs}}) {
        timer->setSingleShot(true);
        timer->setInterval(interval);
    }
    connect(&m_typingPause, &QTimer::timeout, this, &Document::announceEdit);
    connect(&m_diskPause, &QTimer::timeout, this, [this] { followDisk(false); });
    connect(&m_secondLook, &QTimer::timeout, this, [this] { followDisk(true); });
    connect(&m_watcher, &QFileSystemWatcher::fileChanged, &m_diskPause, qOverload<>(&QTimer::start));
    connect(&m_watcher, &QFileSystemWatcher::directoryChanged, &m_diskPause, qOverload<>(&QTimer::start));
}

Document::~Document() {
    storeDraft();
}

Document::Content Document::read(const QString& path) {
    const bool notebook = path.endsWith(".ipynb");
    const QByteArray bytes = QByteArray::fromStdString(sourceTextOf(path.toStdString()));
    QStringDecoder decoder(QStringDecoder::Utf8);
    QString text = decoder(bytes);
    text.replace("\r\n", "\n");
    // Saving would damage a notebook, or a file in another encoding or with other line ends.
    return {text, !notebook && !decoder.hasError() && !text.contains('\r'), bytes.contains("\r\n"),
            bytes.startsWith(byteOrderMark)};
}

void Document::start(const QString& path, Content content) {
    storeDraft();
    m_typingPause.stop();
    m_secondLook.stop();
    m_missing = false;
    m_path = QFileInfo(path).absoluteFilePath();
    m_disk = std::move(content);

    m_draft = draftOf(m_path);
    m_text = m_draft.value(0, m_disk.text);
    m_conflict = isEdited() && m_draft.value(1) != m_disk.text;

    if (const QStringList watched = m_watcher.files() + m_watcher.directories(); !watched.isEmpty()) {
        m_watcher.removePaths(watched);
    }
    if (!m_presented) {
        m_watcher.addPaths({m_path, QFileInfo(m_path).path()});
    }
    emit replaced();
    emit stateChanged();
}

void Document::open(const QString& path) {
    Content content = read(path);
    m_presented.reset();
    start(path, std::move(content));
}

void Document::present(const QString& path, const QString& sourcePath, const QByteArray& source) {
    m_presented = sourcePath;
    start(path, {QString::fromUtf8(source).replace("\r\n", "\n"), false});
}

void Document::edit(const QString& text) {
    if (isEditable() && text != m_text) {
        m_text = text;
        m_typingPause.start();
        emit stateChanged();
    }
}

void Document::settle() {
    if (m_typingPause.isActive()) {
        announceEdit();
    }
}

void Document::announceEdit() {
    m_typingPause.stop();
    storeDraft();
    emit settled();
}

void Document::revert() {
    m_text = m_disk.text;
    m_conflict = false;
    emit replaced();
    emit stateChanged();
    announceEdit();
}

QString Document::save() {
    // A change made on another machine, to a shared folder, raises no event here.
    const bool warned = isInConflict();
    followDisk(true);
    if (isInConflict() && !warned) {
        return "the file has changed on disk; save again to replace it";
    }
    if (!isModified()) {
        return {};
    }
    if (!isEditable()) {
        return "the window shows only a reading of this file";
    }
    const QByteArray bytes = (m_disk.byteOrderMark ? byteOrderMark : "") +
                             QString(m_text).replace("\n", m_disk.crlf ? "\r\n" : "\n").toUtf8();
    if (const QString error = write(m_path, bytes); !error.isEmpty()) {
        return error;
    }
    m_disk.text = m_text;
    m_conflict = m_missing = false;
    storeDraft();
    emit stateChanged();
    settle();
    return {};
}

bool Document::secure() {
    return storeDraft() && !(m_missing && isEditable());
}

/// Unless `settled`, a file that is empty or gone may be in the middle of being saved.
void Document::followDisk(bool settled) {
    if (m_path.isEmpty() || m_presented) {
        return;
    }
    std::optional<Content> content;
    try {
        content = read(m_path);
        m_watcher.addPaths({m_path, QFileInfo(m_path).path()});  // saving by renaming ends the old watch
    } catch (const UsageError&) {
        content.reset();
    }
    if (!content || (content->text.isEmpty() && !settled)) {
        if (!m_secondLook.isActive()) {
            m_secondLook.start();  // and on, since a folder that has gone reports nothing more
        }
        if (settled && !std::exchange(m_missing, true)) {
            emit stateChanged();
        }
        return;
    }
    m_secondLook.stop();
    const bool wasMissing = std::exchange(m_missing, false);
    const bool changed = content->text != m_disk.text;
    m_conflict = changed ? isEdited() && m_text != content->text : m_conflict;
    m_disk = std::move(*content);
    if (changed && !m_conflict) {
        revert();
    } else if (changed || wasMissing) {
        emit stateChanged();
    }
}

/// A draft is the text and the one on disk that it was based on, which is empty once that has been replaced.
/// Another window's draft of the same file is left alone.
bool Document::storeDraft() {
    const QString file = draftFileOf(m_path);
    if (!isEdited()) {
        if (const QStringList previous = std::exchange(m_draft, {});
            !previous.isEmpty() && previous == draftOf(m_path)) {
            QFile::remove(file);
        }
        return true;
    }
    const QStringList draft{m_text, m_conflict ? "" : m_disk.text};
    const bool stored = write(file, QJsonDocument(QJsonArray::fromStringList(draft)).toJson()).isEmpty();
    m_draft = stored ? draft : m_draft;
    return stored;
}

}  // namespace tilescope::gui
