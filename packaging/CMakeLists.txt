# What is installed beside the programs: units, their user, man pages, completion and the manual.
set(BURPMQ_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd's units are installed")
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME programs)

set(units ${PROJECT_SOURCE_DIR}/conf/units)
file(READ ${units}/hardening.conf hardening)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${units}/hardening.conf)

function(add_unit role template unit_lines service_lines)
  configure_file(${units}/${template}.service.in burpmq-${role}.service @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/burpmq-${role}.service DESTINATION ${BURPMQ_UNIT_DIR})
endfunction()

# A gateway takes bui-monitor's port, and the broker may run one. After= waits for the port.
set(replaces "Conflicts=bui-monitor.service\nAfter=bui-monitor.service")
# The broker keeps its keys there, and a worker its data_dir.
set(state "StateDirectory=burpmq\nStateDirectoryMode=0700")
add_unit(broker daemon ${replaces} ${state})
add_unit(gateway daemon ${replaces} "")
add_unit(worker daemon "" ${state})
add_unit(exporter exporter "" "")
add_unit(events@ events "" "")

install(FILES burpmq.sysusers DESTINATION lib/sysusers.d RENAME burpmq.conf)
install(FILES burpmq.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME burpmq)
# Not in /etc/burpmq, where it would be read in place of bui-monitor's file.
install(FILES ${PROJECT_SOURCE_DIR}/conf/burpmq.sample.cfg DESTINATION ${CMAKE_INSTALL_DATADIR}/burpmq)
install(FILES burpmq.rules.yml burpmq.dashboard.json DESTINATION ${CMAKE_INSTALL_DATADIR}/burpmq)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})

function(add_man_page target name section summary)
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${name}.${section})
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/man-page)
  add_custom_command(OUTPUT ${page} DEPENDS ${target} ${script} VERBATIM
    COMMAND ${script} $<TARGET_FILE:${target}> ${section} ${summary} ${page})
  add_custom_target(${name}-man ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

find_program(HELP2MAN help2man)
if(HELP2MAN AND NOT CMAKE_CROSSCOMPILING AND NOT BURPMQ_SANITIZE)
  add_man_page(cli burpmq 1 "ask about burp's clients, backups, logs and files")
  add_man_page(burpmq-broker burpmq-broker 8 "pass requests from burpmq's clients to its workers")
  add_man_page(burpmq-worker burpmq-worker 8 "answer burpmq's requests from a pool of burp monitors")
  add_man_page(burpmq-gateway burpmq-gateway 8 "serve bui-monitor's protocol from burpmq")
else()
  message(STATUS "No man pages: they need help2man, and a native build without sanitizers")
endif()
