<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-tilescope-capture">
    <comment>Tilescope capture</comment>
    <icon name="tilescope"/>
    <glob pattern="*.tilescope"/>
    <magic>
      <match type="string" offset="0" value="Tilescope capture "/>
    </magic>
  </mime-type>
  <mime-type type="text/x-tilescope-snapshot">
    <comment>Tilescope snapshot</comment>
    <sub-class-of type="text/plain"/>
    <icon name="tilescope"/>
    <glob pattern="*.tile"/>
  </mime-type>
</mime-info>
