#include "app/gui/model/document.h"

#include <QtCore>

#include "app/session/script.h"

namespace tilescope::gui {
namespace {

constexpr int typingPauseMs = 600;
constexpr int diskPauseMs = 80;  // editors save in several steps
constexpr auto byteOrderMark = "\xef\xbb\xbf";

}  // namespace

Document::Document() {
    for (const auto& [timer, interval] : {std::pair{&m_typingPause, typingPauseMs}, {&m_diskPause, diskPauseMs}}) {
        timer->setSingleShot(true);
        timer->setInterval(interval);
    }
    connect(&m_typingPause, &QTimer::timeout, this, [this] {
        storeDraft();
        emit settled();
    });
    connect(&m_diskPause, &QTimer::timeout, this, &Document::followDisk);
    connect(&m_watcher, &QFileSystemWatcher::fileChanged, &m_diskPause, qOverload<>(&QTimer::start));
    connect(&m_watcher, &QFileSystemWatcher::directoryChanged, &m_diskPause, qOverload<>(&QTimer::start));
}

Document::~Document() {
    storeDraft();
}

Document::Content Document::read(const QString& path) {
    QFile file(path);
    if (!file.open(QIODevice::ReadOnly)) {
        throw UsageError(QString("cannot read %1: %2").arg(path, file.errorString()).toStdString());
    }
    const bool notebook = path.endsWith(".ipynb");
    const QByteArray bytes = notebook ? QByteArray::fromStdString(sourceTextOf(path.toStdString())) : file.readAll();
    QStringDecoder decoder(QStringDecoder::Utf8);
    QString text = decoder(bytes);
    text.replace("\r\n", "\n");
    // Saving would damage a notebook, or a file in another encoding or with other line ends.
    return {text, !notebook && !decoder.hasError() && !text.contains('\r'), bytes.contains("\r\n"),
            bytes.startsWith(byteOrderMark)};
}

void Document::open(const QString& path) {
    Content content = read(path);
    storeDraft();
    m_typingPause.stop();
    m_path = QFileInfo(path).absoluteFilePath();
    m_disk = std::move(content);

    const QStringList draft = QSettings().value(draftKey()).toStringList();
    m_text = draft.value(0, m_disk.text);
    m_conflict = draft.value(1, m_disk.text) != m_disk.text;

    if (const QStringList watched = m_watcher.files() + m_watcher.directories(); !watched.isEmpty()) {
        m_watcher.removePaths(watched);
    }
    m_watcher.addPaths({m_path, QFileInfo(m_path).path()});
    emit replaced();
    emit stateChanged();
}

void Document::edit(const QString& text) {
    if (isEditable() && text != m_text) {
        m_text = text;
        m_typingPause.start();
        emit stateChanged();
    }
}

void Document::revert() {
    m_text = m_disk.text;
    m_conflict = false;
    storeDraft();
    emit replaced();
    emit stateChanged();
    emit settled();
}

QString Document::save() {
    if (!isModified()) {
        return {};
    }
    const QByteArray bytes = (m_disk.byteOrderMark ? byteOrderMark : "") +
                             QString(m_text).replace("\n", m_disk.crlf ? "\r\n" : "\n").toUtf8();
    QSaveFile file(m_path);
    if (!file.open(QIODevice::WriteOnly) || file.write(bytes) < 0 || !file.commit()) {
        return file.errorString();
    }
    m_disk.text = m_text;
    m_conflict = false;
    storeDraft();
    emit stateChanged();
    return {};
}

void Document::followDisk() {
    Content content;
    try {
        content = read(m_path);
    } catch (const std::exception&) {
        return;  // half written or gone: the text stays until the file is back
    }
    m_watcher.addPath(m_path);  // saving by renaming ends the old watch
    if (content.text == m_disk.text) {
        return;
    }
    m_conflict = isModified();
    m_disk = std::move(content);
    m_conflict ? emit stateChanged() : revert();
}

QString Document::draftKey() const {
    return "drafts/" + QCryptographicHash::hash(m_path.toUtf8(), QCryptographicHash::Sha1).toHex();
}

/// With the text that it was based on, or with nothing if that is already gone from the disk.
void Document::storeDraft() const {
    if (isModified()) {
        QSettings().setValue(draftKey(), QStringList{m_text, m_conflict ? "" : m_disk.text});
    } else if (!m_path.isEmpty()) {
        QSettings().remove(draftKey());
    }
}

}  // namespace tilescope::gui
