add_folder(conf proto runtime PkgConfig::systemd)
