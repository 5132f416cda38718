#pragma once

#include <QFileSystemWatcher>
#include <QTimer>

namespace tilescope::gui {

/// The open file's text. It follows changes on disk, and keeps unsaved edits as a draft that outlives the program.
class Document : public QObject {
    Q_OBJECT

public:
    Document();
    ~Document() override;

    /// Throws if the file cannot be read, and then nothing changes.
    void open(const QString& path);

    /// Shows the source that the capture at `path` holds. It cannot be edited, and follows nothing on disk.
    void present(const QString& path, const QString& sourcePath, const QByteArray& source);

    const QString& path() const { return m_path; }
    const QString& sourcePath() const { return m_presented ? *m_presented : m_path; }  // as spans name it
    const QString& text() const { return m_text; }
    bool isModified() const { return isEdited() || m_missing; }
    bool isEditable() const { return m_disk.editable; }

    /// The file changed on disk under unsaved edits.
    bool isInConflict() const { return m_conflict && isEdited(); }

    /// The file has gone from the disk, or can no longer be read. Saving makes it again.
    bool isMissing() const { return m_missing; }

    void edit(const QString& text);
    void revert();

    /// Does not wait for the typing to pause.
    void settle();

    /// What went wrong, or nothing.
    QString save();

    /// Stores the draft now. False if the text would be lost with the program: the file or room for a draft is missing.
    bool secure();

signals:
    void replaced();  // the text changed, and not by `edit`
    void stateChanged();
    void settled();  // it is time to compile: typing paused, or the text was replaced

private:
    struct Content {
        QString text;  // with plain newlines
        bool editable = true;
        bool crlf = false;
        bool byteOrderMark = false;
    };

    static Content read(const QString& path);
    void start(const QString& path, Content content);
    bool isEdited() const { return m_text != m_disk.text; }
    void announceEdit();
    void followDisk(bool settled);
    bool storeDraft();

    QString m_path;
    std::optional<QString> m_presented;
    QString m_text;
    Content m_disk;
    bool m_conflict = false;
    bool m_missing = false;
    QStringList m_draft;  // as this window last stored or found it
    QFileSystemWatcher m_watcher;
    QTimer m_typingPause;
    QTimer m_diskPause;
    QTimer m_secondLook;
};

}  // namespace tilescope::gui
