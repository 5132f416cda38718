#pragma once

#include <QWidget>

namespace tilescope::gui {

QByteArray pngOf(const QImage& image);

/// A picture that pans by dragging, zooms with the wheel, and saves as SVG or PNG.
class Canvas : public QWidget {
public:
    Canvas();

    /// The format follows the suffix. Throws a std::system_error if the file cannot be written.
    void save(const QString& path);
    void askToSave();
    bool isShowing() const { return !sceneSize().isEmpty() && !visibleRegion().isEmpty(); }

    void fit();
    void zoom(double factor, QPointF around);
    void pan(QPointF pixels);
    double scale() const { return m_view.scale; }

    /// Shown in place of the picture while the scene is empty.
    void setPlaceholder(const QString& text);

protected:
    /// Maps the scene to a surface.
    struct View {
        QRectF area;     // of the surface, without the margins
        QPointF origin;  // where the scene's (0, 0) is
        double scale = 1;

        QPointF toSurface(QPointF scene) const { return origin + (scene * scale); }
        QPointF toScene(QPointF surface) const { return (surface - origin) / scale; }
        QRectF visible() const { return {toScene(area.topLeft()), toScene(area.bottomRight())}; }
    };

    virtual QSizeF sceneSize() const = 0;
    virtual void draw(QPainter& painter, const View& view) = 0;
    virtual QMargins margins() const { return {12, 12, 12, 12}; }  // room for rulers
    virtual double naturalScale() const { return 1; }              // at which all text can be read
    virtual double initialScale(QSizeF room) const;
    virtual bool centered() const { return true; }
    virtual void pick(QPointF /*scene*/) {}
    virtual QString tipAt(QPointF /*scene*/) const { return {}; }
    virtual QByteArray svg();

    const View& view() const { return m_view; }

    /// Goes back to the initial scale, and keeps to it through resizes until the user zooms or pans.
    void resetView();
    void reveal(const QRectF& scene);

    bool event(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void contextMenuEvent(QContextMenuEvent* event) override;

    QByteArray png();
    double fittingScale(QSizeF room) const;
    void keepInSight();
    void drawPosition(QPainter& painter) const;
    View wholeView() const;
    QSize sizeOf(const View& whole) const;

    View m_view;
    bool m_movedByUser = false;
    bool m_dragging = false;
    QPointF m_lastMouse;
    QString m_placeholder;
};

}  // namespace tilescope::gui
