pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
find_package(Threads REQUIRED)

add_library(commands STATIC
  answer.c backup.c fleet.c grid.c human.c metrics.c options.c output.c setup.c
  cmd_backups.c cmd_check.c cmd_clients.c cmd_doctor.c cmd_exporter.c cmd_key.c cmd_log.c cmd_ls.c
  cmd_query.c cmd_status.c cmd_top.c
  doctor/files.c doctor/pool.c doctor/report.c doctor/rivals.c doctor/trial.c
  health/cause.c health/rules.c health/survey.c
  top/actions.c top/frame.c top/json.c top/screen.c top/watch.c)
target_link_libraries(commands PUBLIC burpmq common PkgConfig::microhttpd Threads::Threads)

add_executable(cli main.c)
target_link_libraries(cli PRIVATE commands)
set_target_properties(cli PROPERTIES OUTPUT_NAME burpmq)
install(TARGETS cli COMPONENT programs)
